"""The operators of the domain com.microsoft that ONNX Runtime's quantizers leave in files."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from opdock.formats.onnx.lowering.matrix import gemm
from opdock.formats.onnx.lowering.pooling import average_pool, global_average_pool, max_pool
from opdock.formats.onnx.lowering.qoperators import qlinear, qlinear_conv, scaled, scaled_bias
from opdock.formats.onnx.lowering.table import LOWERINGS, Lower, lowers
from opdock.formats.onnx.lowering.window import Geometry
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand, as_list


def _unary(g: OnnxWriter, lower: Lower, inputs: tuple[Any, ...]) -> Operand:
    return qlinear(g, lower, [scaled(*inputs[:3])], *inputs[3:])


def _binary(op: str) -> Lower:
    def lower(g: OnnxWriter, *inputs: Any) -> Operand:
        return qlinear(g, LOWERINGS[op], [scaled(*inputs[:3]), scaled(*inputs[3:6])], *inputs[6:])

    return lower


lowers("com.microsoft.QLinearAdd", least_inputs=7)(_binary("Add"))
lowers("com.microsoft.QLinearMul", least_inputs=7)(_binary("Mul"))


@lowers("com.microsoft.QLinearSigmoid", least_inputs=4)
def sigmoid(g: OnnxWriter, *inputs: Any) -> Operand:
    return _unary(g, LOWERINGS["Sigmoid"], inputs)


@lowers("com.microsoft.QLinearLeakyRelu", least_inputs=4)
def leaky_relu(g: OnnxWriter, *inputs: Any, alpha: float = 0.01) -> Operand:
    return _unary(g, partial(LOWERINGS["LeakyRelu"], alpha=alpha), inputs)


@lowers("com.microsoft.QLinearSoftmax", least_inputs=4)
def softmax(g: OnnxWriter, *inputs: Any, axis: int = -1, opset: int) -> Operand:
    return _unary(OnnxWriter(g.builder, opset), partial(LOWERINGS["Softmax"], axis=axis), inputs)


@lowers("com.microsoft.QLinearWhere", least_inputs=8)
def where(g: OnnxWriter, condition: Operand, *inputs: Any) -> Operand:
    a, b = (
        qlinear(g, lambda g, x: x, [scaled(*inputs[at : at + 3])], *inputs[6:]) for at in (0, 3)
    )
    return g.where(condition, a, b)


def _on_images(lower: Callable[..., Operand], channels_last: int) -> Callable[..., Operand]:
    if not channels_last:
        return lower
    return lambda g, x, *others: g.move_axis(lower(g, g.move_axis(x, -1, 1), *others), 1, -1)


@lowers("com.microsoft.QLinearConv", least_inputs=7)
def convolution(
    g: OnnxWriter,
    *inputs: Any,
    channels_last: int = 0,
    group: int = 1,
    **geometry: Unpack[Geometry],
) -> Operand:
    return _on_images(partial(qlinear_conv, group=group, **geometry), channels_last)(g, *inputs)


@lowers("com.microsoft.NhwcMaxPool")
def maximum(
    g: OnnxWriter, x: Operand, *, ceil_mode: int = 0, **geometry: Unpack[Geometry]
) -> Operand:
    y, *_ = as_list(max_pool(g, g.move_axis(x, -1, 1), ceil_mode=ceil_mode, **geometry))
    return g.move_axis(y, 1, -1)


@lowers("com.microsoft.QLinearGlobalAveragePool", least_inputs=4)
def global_average(g: OnnxWriter, *inputs: Any, channels_last: int = 0) -> Operand:
    return _unary(g, _on_images(global_average_pool, channels_last), inputs)


@lowers("com.microsoft.QLinearAveragePool", least_inputs=4)
def average(
    g: OnnxWriter,
    *inputs: Any,
    channels_last: int = 0,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **geometry: Unpack[Geometry],
) -> Operand:
    options: dict[str, Any] = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _unary(
        g, _on_images(partial(average_pool, **options, **geometry), channels_last), inputs
    )


@lowers("com.microsoft.QLinearConcat", least_inputs=4)
def concat(g: OnnxWriter, scale: Operand, zero_point: Operand, *inputs: Any, axis: int) -> Operand:
    parts = [scaled(*inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return qlinear(g, partial(LOWERINGS["Concat"], axis=axis), parts, scale, zero_point)


@lowers("com.microsoft.QGemm", least_inputs=6)
def qgemm(
    g: OnnxWriter, *inputs: Any, alpha: float = 1.0, trans_a: int = 0, trans_b: int = 0
) -> Operand:
    a, b = scaled(*inputs[:3]), scaled(inputs[3], inputs[4], inputs[5], axis=0 if trans_b else 1)
    bias, scale, zero_point = (*inputs[6:], None, None, None)[:3]
    terms = [a, b, scaled_bias(g, bias, a, b)]
    lower = partial(gemm, alpha=alpha, beta=alpha, trans_a=trans_a, trans_b=trans_b)
    if scale is None:
        return lower(g, *(term.scaling.dequantize(g, term.stored) for term in terms if term))
    return qlinear(g, lower, terms, scale, zero_point)
