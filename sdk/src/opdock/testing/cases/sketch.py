"""What a case is, and the tools with which one is drawn."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder, BuildSetup
from opdock.ir import Array, Graph, Layout, Node, Operand, Operator, Quantization, Shape
from opdock.testing.cases.choices import REAL_SIZE, Chooser, Recipe, repeating
from opdock.testing.cases.values import STYLES, USUAL, Values, fill, quantization_for, storage

_Option = TypeVar("_Option")

_SIZES = (1, 2, 3, 5, 4, 7)
_DISTINCT_SIZES = (2, 3, 4, 6, 7, 5)  # so that no axis can pass for another
# Below, at and above the widths of vectors and tiles; the last ones are worth several threads.
_LONG_SIZES = (1, 2, 3, 5, 8, 9, 15, 16, 17, 31, 32, 33, 67, 130, 1031, 4099)
_MOST_ELEMENTS = 40_000
# More elements than 16 bits can count, and than a cache or a first block holds. Between them, each
# axis of an image is longer than 256, and a row is longer than 65,536. The last ones leave no
# tail to any tile, which backends give a path of its own.
_REAL_SHAPES = (
    *((1, 7, 7, 1283), (1, 1283, 7, 7), (1, 261, 270, 3), (1, 3, 270, 261), (19, 13, 14, 24)),
    *((301, 467), (2, 70_001), (70_001, 2), (37, 61, 67), (2, 5, 29, 31, 17)),
    *((1, 32, 32, 64), (128, 512)),
)
_ACTIVATIONS = tuple(
    ops.Activation(*bounds) for bounds in [(), (), (0.0,), (0.0, 6.0), (-1.0, 1.0), (-0.3, 0.8)]
)


@dataclass(frozen=True, eq=False)
class Case:
    """A graph and its inputs."""

    graph: Graph
    arrays: tuple[Array, ...]


@dataclass(frozen=True)
class Claims:
    """What the backend under test says of itself."""

    id: str
    host_memory: bool
    types: Mapping[str, Collection[str]]
    """The types that it lists for each operator."""
    takes: Callable[[Node[Any], Layout], bool] = lambda node, layout: True
    is_half: bool = False
    """Whether float32 values must fit float16."""
    finite_only: bool = False


class Sketch:
    """A case in the making, for the operator `op` and the type `type_name`."""

    def __init__(
        self, claims: Claims, op: str, type_name: str, recipe: Recipe, choose: Chooser
    ) -> None:
        self.claims = claims
        self.op = op
        self.type_name = type_name
        self.dtype = storage(type_name)
        self.is_quantized = type_name.startswith("q")
        self.random = np.random.default_rng(recipe.seed)
        self.period = recipe.period
        self._given = recipe
        self._choose = choose
        self._picks: dict[str, int] = {}
        self._inputs: dict[Operand, Array] = {}
        self.layout = self.pick("layout", (Layout.NHWC, Layout.NCHW))
        self.builder = Builder(BuildSetup(self.layout))

    def finish(self, outputs: Sequence[Operand]) -> tuple[Case, Recipe]:
        """The case, and the recipe that gives it again."""
        graph = Graph((), (), tuple(outputs), self.layout).rebuilt(self.builder.nodes)
        read = {x.name for node in graph.nodes for x in node.variable_inputs}
        inputs = {x: array for x, array in self._inputs.items() if x.name in read}
        case = Case(replace(graph, inputs=tuple(inputs)), tuple(inputs.values()))
        return case, replace(self._given, picks=self._picks)

    def pick(self, name: str, options: Sequence[_Option]) -> _Option:
        """One of `options`, which start with the simplest. Repeat one to make it more likely."""
        if name not in self._picks:
            given = self._given.picks.get(name)
            self._picks[name] = self._choose(name, len(options)) if given is None else given
        return options[min(self._picks[name], len(options) - 1)]

    @contextmanager
    def unrecorded(self, choose: Chooser) -> Iterator[None]:
        """Let `choose` make the choices that are too many to be searched or shrunk one by one."""
        kept = self._choose, self._picks
        self._choose, self._picks = choose, dict(self._picks)
        try:
            yield
        finally:
            self._choose, self._picks = kept

    def real_size(self, options: Sequence[_Option]) -> _Option | None:
        """In the few cases that are as large as a real model's, one of `options`."""
        return self.pick(REAL_SIZE, [None, *options])

    @property
    def is_of_real_size(self) -> bool:
        return bool(self._picks.get(REAL_SIZE))

    def prefer(self, picks: Mapping[str, int]) -> None:
        """Make these choices now, unless the recipe has others, as after a refusal."""
        for name, position in picks.items():
            self._picks[name] = self._given.picks.get(name, position)

    def flag(self, name: str, one_in: int = 2) -> bool:
        return self.pick(name, [False] * (one_in - 1) + [True])

    def size(self, name: str) -> int:
        return self.pick(name, _SIZES)

    def long_size(self, name: str, most: int = 130) -> int:
        return self.pick(name, [size for size in _LONG_SIZES if size <= most])

    def batch(self) -> int:
        return self.pick("batch", (1, 1, 1, 1, 2, 2, 3, 0))

    def shape(
        self, ranks: Sequence[int] = (0, 1, 2, 3, 4, 4, 4, 4, 5), *, may_be_empty: bool = True
    ) -> Shape:
        """A real size, or small sizes with one long axis and now and then an empty one."""
        if real := self.real_size([shape for shape in _REAL_SHAPES if len(shape) in ranks]):
            return real
        rank = self.pick("rank", ranks)
        if not rank:
            return ()
        sizes = [self.size(f"size {axis}") for axis in range(rank)]
        if self.flag("distinct sizes", one_in=3):
            sizes = list(_DISTINCT_SIZES[:rank])
        long_axis = self.pick("long axis", (-1, -1, 0, 1, 2)) % rank
        sizes[long_axis] = self.pick("long size", _LONG_SIZES)
        for axis in range(rank):
            if axis != long_axis and math.prod(sizes) > _MOST_ELEMENTS:
                sizes[axis] = 1
        if may_be_empty and self.flag("empty", one_in=10):
            sizes[self.axis(rank, "empty axis")] = 0
        return tuple(sizes)

    def axis(self, rank: int, name: str = "axis") -> int:
        return self.pick(name, (-1, 0, 1, 2, 3)) % rank

    def image(self, batch: int, height: int, width: int, channels: int) -> Shape:
        """The shape of an image, or of weights, in the model's layout."""
        if self.layout is Layout.NCHW:
            return batch, channels, height, width
        return batch, height, width, channels

    def activation(self, name: str = "activation") -> ops.Activation:
        if self.dtype.kind != "f" and not self.is_quantized:
            return self.pick(name, (ops.Activation(), ops.Activation(0.0, 6.0)))
        return self.pick(name, _ACTIVATIONS)

    def other_type(self, name: str, options: Sequence[str], op: str | None = None) -> str:
        """One of `options` that the backend lists for `op`, or the first if it lists none."""
        listed = self.claims.types.get(op or self.op, options)
        return self.pick(name, [option for option in options if option in listed] or options[:1])

    def quantization(
        self,
        name: str,
        values: Values = USUAL,
        type_name: str | None = None,
        styles: Sequence[str] = STYLES,
    ) -> Quantization | None:
        type_name = type_name or self.type_name
        if not type_name.startswith("q"):
            return None
        style = self.pick(f"{name} quantization", styles)
        return quantization_for(values, storage(type_name), style, self.random.uniform(0.9, 1.3))

    def tensor(
        self,
        name: str,
        shape: Shape,
        values: Values = USUAL,
        *,
        type_name: str | None = None,
        quantization: Quantization | None = None,
        patterns: Sequence[str] = (),
        constant: bool = False,
    ) -> Operand:
        """An input or a constant, of the case's type unless told."""
        quantization = quantization or self.quantization(name, values, type_name)
        array = self.array(name, shape, values, type_name, quantization, patterns)
        return self.given(name, array, quantization, constant=constant)

    def array(
        self,
        name: str,
        shape: Shape,
        values: Values,
        type_name: str | None = None,
        quantization: Quantization | None = None,
        patterns: Sequence[str] = (),
    ) -> Array:
        """Values in one of `patterns`, which default to all that `values` allows."""
        dtype = storage(type_name or self.type_name)
        pattern = self.pick(f"{name} values", patterns or ["plain", *values.patterns_for(dtype)])
        if self.claims.is_half and dtype == np.float32 and pattern == "extreme":
            pattern = "wide"
        return repeating(
            fill(self.random, shape, dtype, quantization, values, pattern), self.period
        )

    def given(
        self,
        name: str,
        array: Array,
        quantization: Quantization | None = None,
        *,
        constant: bool = False,
    ) -> Operand:
        """An input or a constant with these values, as far as the backend can take them."""
        array = np.array(array, order="C")
        if self.claims.is_half and array.dtype == np.float32:
            array[...] = array.astype(np.float16)
        if self.claims.finite_only and array.dtype.kind in "fc":
            array[~np.isfinite(array)] = 1
        array.flags.writeable = False
        data = array if constant else None
        operand = self.builder.operand(Operand(name, array.shape, array.dtype, quantization, data))
        if not constant:
            self._inputs[operand] = array
        return operand

    def result(self, like: Operand, values: Values = USUAL) -> Quantization | None:
        """The quantization of a result that lies in the range of `values`, or else `like`'s."""
        if self.is_quantized and self.pick("requantizes", (False, True, True)):
            return self.quantization("result", values)
        return like.quantization

    def attrs(self, *arguments: Any, **options: Any) -> Operator:
        attrs: Operator = getattr(ops, self.op)(*arguments, **options)
        return attrs

    def add(
        self, attrs: Operator, *inputs: Operand | None, quantization: Quantization | None = None
    ) -> tuple[Operand, ...]:
        self.builder.begin(attrs.name.lower())
        return self.builder.add_multiple(attrs, *inputs, quantizations=[quantization])
