"""The layers that graphs of several nodes are made of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from opdock import ops
from opdock.ir import Layout, Operand, Operator, Quantization, Shape, permuted
from opdock.ops.window import same_pads
from opdock.testing.cases.sketch import Claims, Sketch
from opdock.testing.cases.values import STYLES, Values
from opdock.testing.cases.weights import RESULT, bias_for, weights_for

_Option = TypeVar("_Option")

_PLAIN = Values(patterns=())
_GENTLE = STYLES[:2]
_MOST_SQUARED = 4
_MOST_WEIGHTS_OF_A_TAP = 10_000

JOINS = ("Add", "Sub", "Mul", "Maximum", "Minimum", "Concat")
"""The layers that may read an earlier tensor too."""


class Chain:
    """Adds layers one after another. Each reads the last tensor, and some an earlier one too."""

    def __init__(self, case: Sketch, image: tuple[int, int, int]) -> None:
        self.case = case
        shape = case.image(case.pick("batch", (1, 1, 2)), *image)
        self.tensors = [self._tensor("x", shape)]
        self._weights: dict[tuple[str, Shape], Operand] = {}

    def extend(self, op: str, x: Operand | None = None) -> None:
        self.name = f"{op.lower()}{len(self.tensors)}"
        self.x = x or self.tensors[-1]
        self.height, self.width, self.channels = self._nhwc(self.x.shape)[1:]
        self.tensors.append(_LAYERS[op](self))

    def convolve(self, op: type[ops.Conv2D | ops.DepthwiseConv2D]) -> Operand:
        taps, stride = self._pick("window", (1, 3)), self._pick("stride", (1, 1, 1, 2))
        outputs, depth = self.channels, 1
        if op is ops.Conv2D:
            outputs, depth = self._pick("outputs", (outputs, outputs, 5, 16)), self.channels
            taps = taps if outputs * depth <= _MOST_WEIGHTS_OF_A_TAP else 1
        rows, columns = (same_pads(size, taps, stride, 1) for size in (self.height, self.width))
        if min(self.height, self.width) >= taps and self._pick("unpadded", (False, False, True)):
            rows = columns = (0, 0)
        attrs = op(strides=(stride, stride), pads=(rows, columns), activation=self._activation())
        return self._weighted(attrs, self.case.image(outputs, taps, taps, depth))

    def connect(self) -> Operand:
        attrs = ops.FullyConnected(self._activation())
        return self._weighted(attrs, (self._pick("outputs", (3, 8)), self.x.shape[-1]))

    def combine(self, op: Callable[..., Operator]) -> Operand:
        """With an earlier tensor that broadcasts, which makes a diamond, or with a new one."""
        x, kinds = self.x, ("first", "earlier", "earlier", "itself", "input", "channels", "scalar")
        kind = self._pick("other", kinds[-2:] if op is ops.PRelu else kinds)
        if kind in ("first", "earlier", "itself"):
            fitting = [y for y in self.tensors if all(map(_broadcasts, x.shape, y.shape))]
            # In a deep graph, products of results would leave the range of their type.
            if kind == "first" or (op is ops.Mul and len(self.tensors) > _MOST_SQUARED):
                other = fitting[0]
            else:
                other = x if kind == "itself" else self._pick("earlier", fitting)
        elif kind == "input":
            other = self._tensor(f"{self.name}_other", x.shape)
        else:
            shape = self.case.image(1, 1, 1, self.channels if kind == "channels" else 1)
            other = self._tensor(f"{self.name}_other", shape, constant=True)
        if op is not ops.PRelu and self._pick("swapped", (False, True)):
            self.x, other = other, x
        has_activation = op in (ops.Add, ops.Mul, ops.Sub)
        return self.apply(op(self._activation()) if has_activation else op(), other)

    def pad(self) -> Operand:
        images = [((1, 1), (1, 1), (0, 0)), ((0, 1), (2, 0), (0, 0)), ((0, 0), (0, 0), (0, 3))]
        pads = permuted(
            ((0, 0), *self._pick("pads", images)), Layout.NHWC.axes_to(self.case.layout)
        )
        return self.apply(ops.Pad(pads, value=self._pick("value", (None, None, None, 1))))

    def pool(self, op: type[ops.AveragePool2D | ops.MaxPool2D]) -> Operand:
        window, stride = (min(self.height, 2), min(self.width, 3)), self._pick("stride", (1, 2))
        return self.apply(op(window, strides=(stride, stride)))

    def mean(self) -> Operand:
        return self.apply(ops.Mean((1, 2) if self.case.layout is Layout.NHWC else (2, 3)))

    def concat(self) -> Operand:
        """With the earliest tensor that fits, along the channels."""
        x, axis = self.x, self.case.layout.index("C")
        fitting = (y for y in self.tensors if self._nhwc(y.shape)[:3] == self._nhwc(x.shape)[:3])
        other = next(y for y in fitting if y.quantization == x.quantization)
        return self.apply(ops.Concat(axis), other)

    def crop(self) -> Operand:
        axis = self._pick("axis", (3, 2, 1))
        ranges = [range(size) for size in self.x.shape]
        ranges[axis] = ranges[axis][1:] or ranges[axis]
        return self.apply(ops.Slice(tuple(ranges)))

    def resize(self) -> Operand:
        return self.apply(ops.Resize((self.height + 1, 2 * self.width)))

    def reshape(self) -> Operand:
        batch, *rest = self.x.shape
        return self.apply(ops.Reshape((batch, 1, rest[0] * rest[1], rest[2])))

    def transpose(self) -> Operand:
        return self.apply(ops.Transpose(self._pick("axes", ((0, 2, 1, 3), (0, 3, 1, 2)))))

    def clip(self) -> Operand:
        return self.apply(ops.Clip(*self._pick("bounds", ((-0.5, 1.5), (0.0, 6.0), (-1.0, 0.5)))))

    def leak(self) -> Operand:
        return self.apply(ops.LeakyRelu(self._pick("alpha", (0.2, 0.6, -0.5))))

    def normalize(self) -> Operand:
        return self.apply(ops.Softmax(self._pick("axis", (3, 1))))

    def apply(self, attrs: Operator, *others: Operand | None) -> Operand:
        result = None if attrs.moves_data else self._result()
        return self.case.add(attrs, self.x, *others, quantization=result)[0]

    def _weighted(self, attrs: Operator, shape: tuple[int, ...]) -> Operand:
        """Some layers share their weights with an earlier one, as in an unrolled network."""
        key = attrs.name, shape
        if key not in self._weights or not self._pick("shares weights", (False, False, True)):
            self._weights[key] = weights_for(
                self.case, f"{self.name}_weights", shape, op=attrs.name
            )
        weights, result = self._weights[key], self._result()
        bias = bias_for(self.case, f"{self.name}_bias", self.x, weights, result)
        return self.case.add(attrs, self.x, weights, bias, quantization=result)[0]

    def _result(self) -> Quantization | None:
        if not self._pick("requantizes", (False, True)):
            return self.tensors[0].quantization
        return self.case.quantization(self.name, RESULT, styles=_GENTLE)

    def _tensor(self, name: str, shape: tuple[int, ...], *, constant: bool = False) -> Operand:
        values = Values(-1, 1, ()) if constant else _PLAIN
        quantization = self.case.quantization(f"{name} input", values, styles=_GENTLE)
        return self.case.tensor(name, shape, values, quantization=quantization, constant=constant)

    def _pick(self, choice: str, options: Sequence[_Option]) -> _Option:
        return self.case.pick(f"{self.name} {choice}", options)

    def _activation(self) -> ops.Activation:
        return self.case.activation(f"{self.name} activation")

    def _nhwc(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return permuted(shape, self.case.layout.axes_to(Layout.NHWC))


def _broadcasts(first: int, second: int) -> bool:
    return first == second or first == 1


# None has a step or a steep slope, which would make much of a rounding error before it.
_WITHOUT_OPTIONS = (
    *(ops.Abs, ops.Atan, ops.Cos, ops.Elu, ops.Erf, ops.Gelu, ops.HardSwish),
    *(ops.Neg, ops.Sigmoid, ops.Sin, ops.Softplus, ops.Tanh),
)
_LAYERS: dict[str, Callable[[Chain], Operand]] = {
    "Relu": partial(Chain.apply, attrs=ops.Relu()),
    "Clip": Chain.clip,
    "LeakyRelu": Chain.leak,
    **{op.__name__: partial(Chain.apply, attrs=op()) for op in _WITHOUT_OPTIONS},
    "Softmax": Chain.normalize,
    "Add": partial(Chain.combine, op=ops.Add),
    "Sub": partial(Chain.combine, op=ops.Sub),
    "Mul": partial(Chain.combine, op=ops.Mul),
    "PRelu": partial(Chain.combine, op=ops.PRelu),
    "Maximum": partial(Chain.combine, op=ops.Maximum),
    "Minimum": partial(Chain.combine, op=ops.Minimum),
    "Pad": Chain.pad,
    "Slice": Chain.crop,
    "Resize": Chain.resize,
    "Concat": Chain.concat,
    "Reshape": Chain.reshape,
    "Transpose": Chain.transpose,
    "Mean": Chain.mean,
    "AveragePool2D": partial(Chain.pool, op=ops.AveragePool2D),
    "MaxPool2D": partial(Chain.pool, op=ops.MaxPool2D),
    "Conv2D": partial(Chain.convolve, op=ops.Conv2D),
    "DepthwiseConv2D": partial(Chain.convolve, op=ops.DepthwiseConv2D),
    "FullyConnected": Chain.connect,
}


def layers_among(claims: Claims, type_name: str) -> list[str]:
    """The operators that graphs are made of, of those that the backend lists for the type."""
    return [op for op in _LAYERS if type_name in claims.types.get(op, ())]
