"""Mutators of TFLite and Circle files, and of nnpackages.

Most give a well-formed FlatBuffer, so that the damage reaches the lowerings and the kernels.
"""

import io
import json
import math
import struct
import zipfile

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle

from opdock.formats.tflite.lowering import BUILTINS
from opdock.formats.tflite.parsed import STORAGE
from support.mutation import FLOATS, SIZES, changed, with_a_word_changed, with_bytes_changed
from support.tflite_writer import member, type_code

_DTYPES = {type_code(dtype): dtype for dtype in STORAGE.values()}
_LARGEST_CONSTANT = 1 << 18
_ATTEMPTS = 20


def _mutator(edit):
    """From a function that edits the schema's objects in place."""

    def mutate(content, rng):
        for _ in range(_ATTEMPTS):
            root, builder = circle.Model.ModelT.InitFromPackedBuf(content, 0), flatbuffers.Builder()
            try:
                edit(root, rng)
                builder.Finish(root.Pack(builder), content[4:8])
            except (AttributeError, LookupError, OverflowError, TypeError, struct.error):
                continue  # there was nothing of that kind to edit, or no such file can exist
            return bytes(builder.Output())
        return with_bytes_changed(content, rng)

    return mutate


def _fields(table):
    for name, value in vars(table).items():
        if value is not None and name not in ("name", "version", "hasRank", "debugMetadataIndex"):
            yield table, name
        for item in value if isinstance(value, list) else [value]:
            if hasattr(item, "Pack"):
                yield from _fields(item)


def _change(table, name, rng):
    value = getattr(table, name)
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        setattr(table, name, np.frombuffer(with_a_word_changed(value.tobytes(), rng), np.uint8))
    else:
        setattr(table, name, changed(value, rng))


def _tensors(root):
    return [tensor for graph in root.subgraphs for tensor in graph.tensors]


def _values(root, tensor):
    """The elements of a constant, or `None`."""
    data = root.buffers[tensor.buffer].data
    if data is None or tensor.type not in _DTYPES or data.size % _DTYPES[tensor.type].itemsize:
        return None
    return data.view(_DTYPES[tensor.type])


@_mutator
def with_fields_changed(root, rng):
    for table, name in rng.choices(list(_fields(root)), k=rng.choice([1, 1, 2])):
        _change(table, name, rng)


@_mutator
def with_an_option_changed(root, rng):
    operator = rng.choice(rng.choice(root.subgraphs).operators)
    options = operator.builtinOptions or operator.builtinOptions2
    _change(*rng.choice(list(_fields(options)) if options else [(operator, "customOptions")]), rng)


@_mutator
def with_a_size_changed(root, rng):
    """Everywhere, with constants and scales made to fit, so that the model often stays sound."""
    old = rng.choice([size for tensor in _tensors(root) for size in tensor.shape])
    new = rng.choice(SIZES)
    for tensor in _tensors(root):
        tensor.shape = [new if size == old else int(size) for size in tensor.shape]
        tensor.shapeSignature = None
        size, values = math.prod(tensor.shape), _values(root, tensor)
        if values is not None and 0 <= size <= _LARGEST_CONSTANT:
            root.buffers[tensor.buffer].data = np.resize(values, size).view(np.uint8)
        if (quantization := tensor.quantization) and len(quantization.scale) == old > 1:
            quantization.scale = np.resize(quantization.scale, new)
            quantization.zeroPoint = np.resize(quantization.zeroPoint, new)


@_mutator
def with_a_type_changed(root, rng):
    old, new = rng.choice(_tensors(root)).type, rng.choice(list(_DTYPES))
    for tensor in [tensor for tensor in _tensors(root) if tensor.type == old]:
        if (values := _values(root, tensor)) is not None:
            with np.errstate(all="ignore"):
                root.buffers[tensor.buffer].data = values.real.astype(_DTYPES[new]).view(np.uint8)
        tensor.type = new


@_mutator
def with_a_scale_changed(root, rng):
    quantization = rng.choice([x.quantization for x in _tensors(root) if x.quantization])
    quantization.scale = [rng.choice(FLOATS)] * len(quantization.scale)


@_mutator
def with_a_constant_changed(root, rng):
    """Or made an input, so that its values arrive at run time."""
    graph = root.subgraphs[0]
    index = rng.choice([index for index, tensor in enumerate(graph.tensors) if tensor.buffer])
    if rng.random() < 0.5:
        _change(root.buffers[graph.tensors[index].buffer], "data", rng)
    else:
        graph.inputs, graph.tensors[index].buffer = [*graph.inputs, index], 0


@_mutator
def with_an_operator_changed(root, rng):
    code = rng.choice(root.operatorCodes)
    code.builtinCode = member("BuiltinOperator", rng.choice(sorted(BUILTINS)))
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)


def as_the_other_format(content, rng):
    identifier = b"CIR0" if content[4:8] == b"TFL3" else b"TFL3"
    return with_fields_changed(content[:4] + identifier + content[8:], rng)


MUTATORS = (
    with_bytes_changed,
    with_fields_changed,
    with_an_option_changed,
    with_a_size_changed,
    with_a_type_changed,
    with_a_scale_changed,
    with_a_constant_changed,
    with_an_operator_changed,
    as_the_other_format,
)


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_a_member_changed(content, rng):
    files = _unzipped(content)
    name = rng.choice(list(files))
    is_model = files[name][4:8] in (b"TFL3", b"CIR0")
    mutate = rng.choice(MUTATORS) if is_model else with_bytes_changed
    return zipped(files | {name: mutate(files[name], rng)})


def with_the_manifest_changed(content, rng):
    files = _unzipped(content)
    name = next(name for name in files if name.endswith("MANIFEST"))
    manifest = json.loads(files[name])
    value = rng.choice([None, 7, {}, "", ".", "..", "/", "MANIFEST", "\0", "\ud800", *files])
    manifest[rng.choice(["models", "configs"])] = rng.choice([value, [value], [value, value]])
    return zipped(files | {name: json.dumps(manifest)})


PACKAGE_MUTATORS = (with_bytes_changed, with_a_member_changed, with_the_manifest_changed)
