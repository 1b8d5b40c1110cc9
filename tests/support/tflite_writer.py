"""Writes small TFLite and Circle files. It uses the published schema, and not the SDK's.

    model = ModelWriter()
    x = model.input((1, 8, 8, 3), "int8", quantization=(0.5, -3), name="image")
    weights = model.constant(values, quantization=(scales, 0, 0))  # scales, zero points, axis
    y = model.op("CONV_2D", [x, weights, None], Out(quantization=(0.1, 0)), padding="VALID")
    content = model.finish(y)

Options have the schema's names (`strideW`, `fusedActivationFunction`), and a member of an
enumeration may be given by name. An input that is an array or a list becomes a constant.
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle
from flatbuffers import flexbuffers

from opdock.formats.tflite.lowering import BUILTINS

WIRED_OPTIONS = {
    "IF": "IfOptions",
    "WHILE": "WhileOptions",
    "CALL": "CallOptions",
    "CALL_ONCE": "CallOnceOptions",
    "VAR_HANDLE": "VarHandleOptions",
    "HASHTABLE": "HashtableOptions",
    "STABLEHLO_COMPOSITE": "StableHLOCompositeOptions",
}
_ENUMERATIONS = {
    "padding": "Padding",
    "fusedActivationFunction": "ActivationFunctionType",
    "mode": "MirrorPadMode",
    "weightsFormat": "FullyConnectedOptionsWeightsFormat",
    "kernelType": "LSTMKernelType",
    "reduceFunction": "ReduceWindowFunction",
}
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_USUAL_OPTIONS = {"strideD": 1, "strideH": 1, "strideW": 1, "beta": 1.0}


def table(name, /, **fields):
    """An instance of the schema's class for a table."""
    instance = getattr(getattr(circle, name), f"{name}T")()
    for field, value in fields.items():
        if not hasattr(instance, field):
            raise AttributeError(f"{name} has no field {field}")
        setattr(instance, field, value)
    return instance


def member(enumeration, name):
    return getattr(getattr(getattr(circle, enumeration), enumeration), name)


def type_code(dtype):
    """A NumPy type, or the schema's name for one."""
    is_named = isinstance(dtype, str) and dtype.isupper()
    return member("TensorType", dtype if is_named else np.dtype(dtype).name.upper())


@dataclass(frozen=True)
class Out:
    """An operator's output. Without a `dtype`, it is typed and quantized as the first input."""

    dtype: object = None
    quantization: tuple | None = None
    shape: tuple | None = None
    name: str | None = None


LIKE_INPUT = Out()


@dataclass(frozen=True)
class Ref:
    """A tensor. `table` is the schema's object, which a test may edit."""

    index: int
    dtype: object
    shape: tuple
    quantization: tuple | None
    table: object


class GraphWriter:
    def __init__(self, model):
        self.model = model
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(model.root.subgraphs)
        model.root.subgraphs.append(self.table)

    def tensor(self, shape=(), dtype="float32", quantization=None, name=None, **fields):
        """A size of `None` is open."""
        index = len(self.table.tensors)
        sizes = [1 if size is None else int(size) for size in shape]
        tensor = table("Tensor", shape=sizes, type=type_code(dtype), hasRank=True, **fields)
        tensor.name = f"t{index}" if name is None else name
        if None in shape:
            tensor.shapeSignature = [-1 if size is None else size for size in shape]
        if quantization is not None:
            scales = np.array(quantization[0], np.float32).reshape(-1)
            tensor.quantization = table(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=np.zeros(scales.size, np.int64) + quantization[1],
                quantizedDimension=quantization[2] if len(quantization) > 2 else 0,
            )
        self.table.tensors.append(tensor)
        return Ref(index, dtype, tuple(shape), quantization, tensor)

    def input(self, shape, dtype="float32", quantization=None, name=None):
        tensor = self.tensor(shape, dtype, quantization, name)
        self.table.inputs.append(tensor.index)
        return tensor

    def variable(self, shape, dtype="float32", quantization=None, name=None):
        return self.tensor(shape, dtype, quantization, name, isVariable=True)

    def constant(self, values, quantization=None, name=None, *, shape=None, dtype=None):
        """Python's numbers become int32 or float32. `shape` and `dtype` describe packed bytes."""
        if not isinstance(values, np.ndarray | np.generic):
            values = np.asarray(values)
            narrow = {"i": np.int32, "f": np.float32}.get(values.dtype.kind, values.dtype)
            values = values.astype(narrow if values.size else np.int32)
        buffers = self.model.root.buffers
        buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        shape = values.shape if shape is None else shape
        dtype = dtype or values.dtype
        return self.tensor(shape, dtype, quantization, name, buffer=len(buffers) - 1)

    def strings(self, texts):
        """A constant."""
        array = np.array(texts, object)
        stored = [text.encode() for text in array.flat]
        offsets = np.cumsum([4 * (len(stored) + 2), *map(len, stored)])
        content = np.int32([len(stored), *offsets]).tobytes() + b"".join(stored)
        return self.constant(np.frombuffer(content, np.uint8), shape=array.shape, dtype="STRING")

    def op(self, op, inputs, out=LIKE_INPUT, *, custom=None, intermediates=(), **options):
        """Add an operator, and give its output; a list of `Out` gives a list.

        `custom` makes it a custom operator with these options: a dict, or bytes.
        """
        inputs = [x if x is None or isinstance(x, Ref) else self.constant(x) for x in inputs]
        outputs = [self._output(spec, inputs) for spec in (out if isinstance(out, list) else [out])]
        operator = table(
            "Operator",
            opcodeIndex=self.model.opcode(op, is_custom=custom is not None),
            inputs=[-1 if x is None else x.index for x in inputs],
            outputs=[y.index for y in outputs],
            intermediates=[x.index for x in intermediates],
        )
        if custom is not None:
            raw = custom if isinstance(custom, bytes) else flexbuffers.Dumps(custom)
            operator.customOptions = list(raw)
        elif kind := BUILTINS[op].options if op in BUILTINS else WIRED_OPTIONS.get(op):
            _set_options(operator, kind, options)
        elif options:
            raise TypeError(f"{op} has no options")
        self.table.operators.append(operator)
        return outputs if isinstance(out, list) else outputs[0]

    def outputs(self, *tensors):
        self.table.outputs = [tensor.index for tensor in tensors]
        return self

    def _output(self, spec, inputs):
        if isinstance(spec, Ref):
            return spec
        first = inputs[0] if inputs else None
        shape = spec.shape if spec.shape is not None else first.shape if first else ()
        if spec.dtype is not None:
            return self.tensor(shape, spec.dtype, spec.quantization, spec.name)
        return self.tensor(shape, first.dtype, spec.quantization or first.quantization, spec.name)


def _set_options(operator, kind, options):
    usual = {name: value for name, value in _USUAL_OPTIONS.items() if hasattr(table(kind), name)}
    for name, value in options.items():
        if isinstance(value, str) and name in _ENUMERATIONS:
            options[name] = member(_ENUMERATIONS[name], value)
    fields = table(kind, **usual | options)
    if hasattr(circle.BuiltinOptions.BuiltinOptions, kind):
        operator.builtinOptionsType = member("BuiltinOptions", kind)
        operator.builtinOptions = fields
    else:
        operator.builtinOptions2Type = member("BuiltinOptions2", kind)
        operator.builtinOptions2 = fields


class ModelWriter(GraphWriter):
    """The file, and its main graph. `root` is the schema's object, which a test may edit."""

    def __init__(self):
        self.root = table(
            "Model",
            version=3,
            subgraphs=[],
            operatorCodes=[],
            buffers=[table("Buffer")],
            signatureDefs=[],
        )
        self._codes = {}
        super().__init__(self)

    def subgraph(self):
        return GraphWriter(self)

    def opcode(self, op, is_custom):
        if op not in self._codes:
            self._codes[op] = len(self._codes)
            number = member("BuiltinOperator", "CUSTOM" if is_custom else op)
            code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
            code.version = _FIRST_VERSIONS.get(op, 1)
            code.customCode = op if is_custom else None
            self.root.operatorCodes.append(code)
        return self._codes[op]

    def signature(self, key, inputs, outputs, graph=None):
        """`inputs` and `outputs` map the caller's names to tensors."""
        definition = table("SignatureDef", signatureKey=key, subgraphIndex=(graph or self).index)
        definition.inputs, definition.outputs = (
            [table("TensorMap", name=name, tensorIndex=x.index) for name, x in ports.items()]
            for ports in (inputs, outputs)
        )
        self.root.signatureDefs.append(definition)

    def finish(self, *outputs, identifier=b"TFL3"):
        """The file's bytes. Circle's identifier is `CIR0`."""
        if outputs:
            self.outputs(*outputs)
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.root.Pack(builder), identifier)
        return bytes(builder.Output())
