"""Our schemas are the published ones, and each field is heeded, refused or known to be harmless."""

import compileall
import inspect
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType

import flatbuffers
import numpy as np
import pytest
from circle_schema.v0_10 import circle

import opdock
from opdock.formats.tflite import parse, parse_tensors, strings, variables, wiring
from opdock.formats.tflite.lowering import BUILTINS
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.formats.tflite.schema import CIRCLE, TFLITE
from opdock.ir import Limits
from support.tflite_writer import WIRED_OPTIONS, ModelWriter, Out, table

pytest.importorskip("opdock_cpu")

_FORMATS = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Uint64": "Q",
    "Float32": "f",
    "UOffsetTRelative": "offset",
}


def litert_schema():
    return pytest.importorskip("ai_edge_litert.schema_py_generated")


def definitions(modules):
    """The classes and functions of generated modules, by name."""
    return {name: item for module in modules for name, item in vars(module).items()}


class Recorder:
    """Stands for a FlatBuffer builder, and gives back the call that generated code makes."""

    def __getattr__(self, method):
        def record(*arguments):
            self.last = method, *arguments

        return record


def published_fields(generated, kind):
    """By slot: the name, how it is stored, the default, and the size of a vector's elements."""
    fields, builder = {}, Recorder()
    for function in [name for name in generated if name.startswith(f"{kind}Add")]:
        name = function.removeprefix(f"{kind}Add")
        generated[function](builder, 0)
        method, slot, _, default = builder.last
        itemsize = None
        if start := generated.get(f"{kind}Start{name}Vector"):
            start(builder, 0)
            itemsize = builder.last[1]
        stored = _FORMATS[re.fullmatch(r"Prepend(\w+)Slot", method)[1]]
        fields[slot] = name.lower(), stored, default, itemsize
    return fields


def our_fields(schema, kind):
    fields = {}
    for name, type_name, slot, default in schema.fields(kind):
        name = name.replace("_", "")
        if type_name in schema.unions:
            fields[slot] = f"{name}type", "B", 0, None
            fields[slot + 1] = name, "offset", 0, None
        elif scalar := schema.scalar(type_name):
            if type_name in schema.enums:
                default = {v: k for k, v in schema.members(type_name).items()}[default]
            fields[slot] = name, scalar.format[1:], default, None
        elif type_name.startswith("["):
            element = schema.scalar(type_name[1:-1])
            fields[slot] = name, "offset", 0, element.size if element else 4
        elif type_name:
            fields[slot] = name, "offset", 0, None
    return fields


def kinds_in(generated):
    """The tables, and the members of each enumeration and union."""
    classes = {name: item for name, item in generated.items() if inspect.isclass(item)}
    tables = [name for name, item in classes.items() if hasattr(item, "GetRootAs")]
    members = {
        name: {value: key for key, value in vars(item).items() if not key.startswith("_")}
        for name, item in classes.items()
        if name not in tables and not hasattr(item, "Pack")
    }
    return tables, members


def test_the_tflite_schema_is_that_of_litert():
    generated = definitions([litert_schema()])
    tables, members = kinds_in(generated)
    assert set(TFLITE.tables) <= set(tables)
    for kind in tables:
        assert our_fields(TFLITE, kind) == published_fields(generated, kind), kind
    assert {kind: TFLITE.members(kind) for kind in (*TFLITE.enums, *TFLITE.unions)} == members


def test_the_circle_schema_holds_the_published_one():
    """Ours also has what TFLite has added since, under TFLite's names."""
    generated = definitions(filter(inspect.ismodule, vars(circle).values()))
    tables, members = kinds_in(generated)
    for kind in tables:
        ours, published = our_fields(CIRCLE, kind), published_fields(generated, kind)
        for slot, (name, *storage) in published.items():
            name = {"adjointlhs": "adjx", "adjointrhs": "adjy"}.get(name, name)
            assert ours[slot] == (name, *storage), kind
    assert {kind: CIRCLE.members(kind) for kind in members} == members


# The fields that change no result. Each is a name in any table, or `Table.name`.
HARMLESS = {
    # The tensors say the same.
    *("depth_multiplier", "num_splits", "values_count", "UnpackOptions.num"),
    *("output_type", "out_type", "idx_out_type", "quantized_bias_type"),
    # They choose between integer kernels that stand for the same real values.
    *("asymmetric_quantize_inputs", "pot_scale_int16"),
    # They are promises that a kernel may use.
    *("indices_are_sorted", "unique_indices"),
    # The decomposition is run, and it defines the result.
    *(f"StableHLOCompositeOptions.{name}" for name in ("name", "version", "composite_attributes")),
    "composite_attributes_format",
    # LiteRT does not read them either.
    *("QuantizationParameters.min", "QuantizationParameters.max", "variant_tensors"),
    *("mutating_variable_inputs", "debug_metadata_index", "OperatorCode.version"),
    # They repeat the types of the tensors that fill the table.
    *("HashtableOptions.key_dtype", "HashtableOptions.value_dtype"),
    # It has one known value, and any other is refused as unknown.
    "custom_options_format",
}


def unread_fields(schema, kind, names):
    fields = {field.name for field in schema.fields(kind) if field.type}
    return {name for name in fields - names if HARMLESS.isdisjoint({name, f"{kind}.{name}"})}


def names_reached(function, seen=None):
    """The attributes and strings in a function, and in the reader's functions that it may call."""
    seen = set() if seen is None else seen
    if not isinstance(function, FunctionType) or function in seen:
        return set()
    seen.add(function)
    names, codes = set(), [function.__code__]
    while codes:
        code = codes.pop()
        names |= {*code.co_names, *(x for x in code.co_consts if isinstance(x, str))}
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
    scope = vars(TfliteWriter) | function.__globals__
    for callee in [scope.get(name) for name in names]:
        if getattr(callee, "__module__", "").startswith("opdock.formats.tflite"):
            names |= names_reached(callee, seen)
    return names


def attributes_in(*modules):
    return set(re.findall(r"\.(\w+)", "".join(map(inspect.getsource, modules))))


def test_every_option_of_every_operator_is_read():
    unread = {
        op: unread_fields(CIRCLE, entry.options, names_reached(entry.lower))
        for op, entry in BUILTINS.items()
    }
    names = attributes_in(wiring, variables, strings)
    unread |= {op: unread_fields(CIRCLE, kind, names) for op, kind in WIRED_OPTIONS.items()}
    assert {op: fields for op, fields in unread.items() if fields} == {}


def test_no_operator_overlooks_its_table_of_options():
    """A table is named after its operator. These two repeat a type, and ask for a check."""
    tables = {kind.removesuffix("Options").upper(): kind for kind in CIRCLE.tables}
    without = [op.replace("_", "") for op, entry in BUILTINS.items() if not entry.options]
    assert {tables[op] for op in without if op in tables} == {"CastOptions", "SparseToDenseOptions"}


@pytest.mark.parametrize("schema", [TFLITE, CIRCLE], ids=["tflite", "circle"])
def test_every_field_of_tensors_and_operators_is_read(schema):
    kinds = ["Tensor", "Buffer", "QuantizationParameters", "BlockwiseQuantization"]
    kinds += ["SparsityParameters", "DimensionMetadata", "Operator", "OperatorCode"]
    names = attributes_in(parse, parse_tensors)
    assert {field for kind in kinds for field in unread_fields(schema, kind, names)} == set()


def dense_layer():
    """Its tensors are the input, the weights and the output."""
    model = ModelWriter()
    weights = model.constant(np.ones((2, 4), np.int8), (0.5, 0))
    x = model.op("FULLY_CONNECTED", [model.input((1, 4)), weights], Out(shape=(1, 2)))
    return model.outputs(x)


def in_litert_s_schema(model, edit):
    """The file, after `edit` of its main graph with the fields that Circle's schema lacks."""
    root, builder = litert_schema().ModelT.InitFromPackedBuf(model.finish()), flatbuffers.Builder()
    edit(root.subgraphs[0])
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_quant_spec_is_refused():
    def edit(graph):
        graph.operators[0].builtinOptions.quantSpec = [1, 2, 3]

    with pytest.raises(opdock.UnsupportedError, match=r"(?s)FULLY_CONNECTED.*quant_spec"):
        opdock.load(in_litert_s_schema(dense_layer(), edit))


def test_blocks_across_rows_are_refused():
    def edit(graph):
        quantization = graph.tensors[0].quantization
        quantization.detailsType = litert_schema().QuantizationDetails.BlockwiseQuantization
        quantization.details = litert_schema().BlockwiseQuantizationT(0, -1, 2, [2, 2])

    with pytest.raises(opdock.UnsupportedError, match=r"block_shape \[2, 2\]"):
        opdock.load(in_litert_s_schema(dense_layer(), edit))


def with_a_later_field(kind, monkeypatch):
    """A file in which each table of that kind has a field that no schema has."""

    def start(builder):
        builder.StartObject(21)
        builder.PrependInt32Slot(20, 1, 0)

    monkeypatch.setattr(getattr(circle, kind), f"{kind}Start", start)
    return dense_layer().finish()


@pytest.mark.parametrize(
    "kind",
    [
        "FullyConnectedOptions",
        "Operator",
        "OperatorCode",
        "Tensor",
        "QuantizationParameters",
        "Buffer",
    ],
)
def test_a_field_of_a_later_schema_is_refused(kind, monkeypatch):
    with pytest.raises(opdock.UnsupportedError, match=f"field 20 of {kind} is not known"):
        opdock.load(with_a_later_field(kind, monkeypatch))


@pytest.mark.parametrize("kind", ["Model", "SubGraph"])
def test_a_later_field_that_only_describes_the_model(kind, monkeypatch):
    (y,) = opdock.load(with_a_later_field(kind, monkeypatch)).run(np.ones((1, 4), "f")).values()
    assert y.tolist() == [[2, 2]]


def test_a_later_member_of_an_enumeration_is_refused():
    model = dense_layer()
    model.table.operators[0].builtinOptions.weightsFormat = 9
    with pytest.raises(opdock.UnsupportedError, match="the weights_format 9 is not known"):
        opdock.load(model.finish())


def test_an_activation_that_circle_s_gru_does_not_have_is_refused():
    model = ModelWriter()
    weights = [np.ones(shape, "f") for shape in ((3, 1), (3,), (3, 1), (3,), (1, 1))]
    y = model.op("GRU", [model.input((1, 2, 1)), *weights], fusedActivationFunction="RELU")
    with pytest.raises(opdock.UnsupportedError, match="the activation RELU"):
        opdock.load(model.finish(y, identifier=b"CIR0"))


def test_named_buffers():
    model = dense_layer()
    model.root.metadata = [table("Metadata", name=n, buffer=i) for n, i in (("a", 1), ("cut", 9))]
    metadata = parse.parse(model.finish(), Limits()).metadata
    assert (metadata["a"].tolist(), metadata["cut"]) == ([1] * 8, None)


@pytest.mark.slow
def test_an_install_of_bytecode_alone(tmp_path):
    """As Buildroot makes it. A custom operator's options bring in `flatbuffers` too."""
    for package in "opdock", "opdock_cpu", "flatbuffers":
        folder = Path(find_spec(package).origin).parent
        shutil.copytree(folder, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(tmp_path, quiet=1, legacy=True)
    for source in tmp_path.rglob("*.py"):
        source.unlink()
    model = ModelWriter()
    x = model.op("NEG", [model.input(())])
    (tmp_path / "model").write_bytes(model.finish(model.op("AddV2", [x, x], custom={})))
    script = (
        "import opdock, sys; print(*opdock.load('model', backends='cpu').run(1.5).values());"
        "print(opdock.__file__[-4:], 'circle_schema' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["-3.0", ".pyc", "False"]
