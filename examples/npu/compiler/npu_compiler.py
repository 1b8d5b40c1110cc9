"""A vendor's offline compiler, which knows nothing of opdock: QDQ ONNX in, a program out.

Each `QuantizeLinear` ends one instruction: an operator on dequantized inputs, and perhaps a clamp.
driver/program.h describes what is written here.
"""

import struct
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

_MAGIC, _LANES, _BANKS, _BANK_BYTES = b"NPU1", 16, 4, 256 << 10
_CONSTANT, _BANK, _PORT = range(3)
_OPS = ("Conv", "Depthwise", "AveragePool", "MaxPool", "Add", "Mul")
_TENSOR = struct.Struct("<2I4if")
_CHANNEL = np.dtype([("bias", "<i4"), ("zero_point", "<i4"), ("scale", "<f4")])


class _Stored(NamedTuple):
    """An integer tensor, with what makes it real."""

    name: str
    scale: NDArray[Any]
    zero_point: NDArray[Any]


def compile_onnx(content: bytes) -> bytes:
    """The program's ports are the file's inputs, and then its outputs."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content), strict_mode=True)
    return _Compiler(model.graph).program()


class _Compiler:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._arrays = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
        self._writers = {node.output[0]: node for node in graph.node}
        self._ends = [node for node in graph.node if node.op_type == "QuantizeLinear"]
        self._shapes = {
            x.name: [size.dim_value for size in x.type.tensor_type.shape.dim]
            for x in (*graph.input, *graph.value_info, *graph.output)
        }
        self._ports = [x.name for x in (*graph.input, *graph.output)]
        self._banks: dict[str, int] = {}
        self._constants = bytearray()

    def program(self) -> bytes:
        reads = [[x.name for x in self._operands(self._operator(end))] for end in self._ends]
        last_read = {name: at for at, names in enumerate(reads) for name in names}
        code = []
        for at, end in enumerate(self._ends):
            self._banks = {x: bank for x, bank in self._banks.items() if last_read[x] >= at}
            code.append(self._instruction(end))
        counts = struct.pack("<3I", len(self._ports), len(code), len(self._constants))
        return b"".join([_MAGIC, counts, *code, self._constants])

    def _operator(self, end: onnx.NodeProto) -> onnx.NodeProto:
        node = self._writers[end.input[0]]
        return self._writers[node.input[0]] if node.op_type in ("Clip", "Relu") else node

    def _operands(self, node: onnx.NodeProto) -> list[_Stored]:
        sources = (self._writers[name] for name in node.input if name)
        return [self._stored(source.input[0], source) for source in sources]

    def _stored(self, name: str, conversion: onnx.NodeProto) -> _Stored:
        return _Stored(name, *(self._arrays[x] for x in conversion.input[1:]))

    def _instruction(self, end: onnx.NodeProto) -> bytes:
        node, y = self._operator(end), self._stored(end.output[0], end)
        options = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        op = "Depthwise" if options.get("group", 1) > 1 else node.op_type
        if op not in _OPS:
            raise ValueError(f"the device has no {op}")
        a, *others = self._operands(node)
        b = self._tensor(others[0]) if op in ("Add", "Mul") else bytes(_TENSOR.size)
        offsets = self._weights(op, *others) if node.op_type == "Conv" else (0, 0)
        geometry = (options.get(name, (0, 0))[:2] for name in ("kernel_shape", "strides", "pads"))
        numbers = [n for pair in geometry for n in pair] + self._clamp(end, y)
        head = struct.pack("<I", _OPS.index(op)) + self._tensor(a) + b + self._tensor(y)
        return head + struct.pack("<8i2I", *numbers, *offsets)

    def _clamp(self, end: onnx.NodeProto, y: _Stored) -> list[int]:
        node = self._writers[end.input[0]]
        bounds = np.array([0 if node.op_type == "Relu" else -np.inf, np.inf], np.float32)
        for position, name in enumerate(node.input[1:] if node.op_type == "Clip" else ()):
            bounds[position] = self._arrays[name] if name else bounds[position]
        return [int(n) for n in np.clip(np.rint(bounds / y.scale) + y.zero_point, -128, 127)]

    def _tensor(self, x: _Stored) -> bytes:
        if x.name in self._arrays:
            shape = self._arrays[x.name].shape
            place = _CONSTANT, self._constant(_blocked(self._arrays[x.name], 0))
        else:
            shape = tuple(self._shapes[x.name])
            is_port = x.name in self._ports
            place = (_PORT, self._ports.index(x.name)) if is_port else (_BANK, self._bank(x.name))
        return _TENSOR.pack(*place, *shape[1:], x.zero_point.item(), x.scale.item())

    def _bank(self, name: str) -> int:
        if name not in self._banks:
            _, channels, height, width = self._shapes[name]
            free = set(range(_BANKS)) - set(self._banks.values())
            if not free or -(-channels // _LANES) * _LANES * height * width > _BANK_BYTES:
                raise ValueError(f"{name!r} does not fit on the chip")
            self._banks[name] = min(free)
        return self._banks[name]

    def _weights(self, op: str, weights: _Stored, bias: _Stored | None = None) -> tuple[int, int]:
        taps = self._arrays[weights.name]
        channels = np.zeros(len(taps), _CHANNEL)
        channels["bias"] = self._arrays[bias.name] if bias else 0
        channels["zero_point"], channels["scale"] = weights.zero_point, weights.scale
        if op == "Conv":
            taps = _blocked(taps, weights.zero_point.reshape(-1, 1, 1, 1))
        return self._constant(taps), self._constant(channels)

    def _constant(self, array: NDArray[Any]) -> int:
        offset = len(self._constants)
        self._constants += array.tobytes() + bytes(-array.nbytes % 4)
        return offset


def _blocked(array: NDArray[Any], fill: Any) -> NDArray[Any]:
    count, channels, height, width = array.shape
    padded = np.full((count, -(-channels // _LANES) * _LANES, height, width), fill, np.int8)
    padded[:, :channels] = array
    return padded.reshape(count, -1, _LANES, height, width).transpose(0, 1, 3, 4, 2)
