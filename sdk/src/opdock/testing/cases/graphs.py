"""Graphs of several nodes: the patterns that partition compilers fuse, and whole networks."""

import random
from collections.abc import Iterator, Sequence

from opdock.ir import Operand
from opdock.testing.cases.catalog import GRAPHS, cases_of
from opdock.testing.cases.choices import Chooser, simplest
from opdock.testing.cases.layers import JOINS, Chain, layers_among
from opdock.testing.cases.sketch import Sketch

_MOTIFS: tuple[tuple[str, ...], ...] = (
    ("Conv2D", "Relu"),
    ("Conv2D", "Add", "Relu"),
    ("Conv2D", "Mul", "Add"),
    ("Conv2D", "PRelu"),
    ("Conv2D", "HardSwish"),
    ("Conv2D", "Conv2D", "Concat"),
    ("Conv2D", "DepthwiseConv2D", "Conv2D", "Add"),
    ("DepthwiseConv2D", "Clip", "Conv2D"),
    ("Pad", "Conv2D"),
    ("Pad", "DepthwiseConv2D", "Relu"),
    ("Pad", "AveragePool2D"),
    ("Pad", "MaxPool2D"),
    ("Mean", "Conv2D", "Sigmoid", "Mul"),
    ("Relu", "Tanh", "Add"),
    ("Reshape", "FullyConnected", "Relu"),
    ("Transpose", "Transpose", "Add"),
)

# In the cube, a shape says nothing of the order of its axes. The last image is too large for a
# cache, and so for a backend's simplest schedule.
_IMAGES = (
    (1, 1, 1),
    (2, 3, 2),
    (5, 4, 3),
    (4, 4, 4),
    (6, 7, 8),
    (9, 5, 17),
    (4, 13, 16),
    (45, 38, 24),
)
# The number of nodes, and the height, width and channels: deep, then wide, tall, broad and large.
_NETWORKS = (
    *((33, (9, 5, 17)), (47, (6, 7, 8)), (60, (5, 4, 3)), (60, (4, 5, 16))),
    *((20, (4, 3, 272)), (20, (267, 5, 8)), (20, (5, 267, 4)), (20, (45, 38, 24))),
)
_TRIES_FOR_A_LAYER = 3
_LONGEST_BRANCH = 2
_MOST_GROWTH = 4


@cases_of(GRAPHS, types=("float32", "qint8", "quint8", "float16", "qint16"), count=96)
def graph(case: Sketch) -> Sequence[Operand]:
    claimed = layers_among(case.claims, case.type_name)
    motifs = [motif for motif in _MOTIFS if set(motif) <= set(claimed)]
    if real := case.real_size(_NETWORKS):
        length, image = real
        return _Network(Chain(case, image), claimed, motifs).draw(length)
    layers = case.pick("motif", [*motifs, *[()] * (len(motifs) // 2 + 1)])
    if not layers:
        length = case.pick("length", (2, 3, 4))
        layers = tuple(case.pick(f"layer {position}", claimed) for position in range(length))
    chain = Chain(case, case.pick("image", _IMAGES))
    for op in layers:
        chain.extend(op)
    # A tensor that the caller reads too must not be fused away.
    exposed = chain.tensors[1:2] if case.flag("exposes a tensor", one_in=4) else []
    return [chain.tensors[-1], *exposed]


class _Network:
    """A trunk of one shape, so that any of its tensors can join it again many nodes later.

    A layer that changes the shape starts a short branch, whose end is an output. Now and then a
    layer is repeated on the same input with other options, which a compiler must not take for a
    common subexpression. A layer that the backend refuses is left out.
    """

    def __init__(
        self, chain: Chain, claimed: Sequence[str], motifs: Sequence[Sequence[str]]
    ) -> None:
        self._chain = chain
        self._case = chain.case
        self._claimed = claimed
        self._motifs = motifs
        self._random = random.Random(int(chain.case.random.integers(1 << 32)))

    def draw(self, length: int) -> list[Operand]:
        tensors = self._chain.tensors
        x = trunk = tensors[0]
        branch_length = 0
        for _, op in zip(range(_TRIES_FOR_A_LAYER * length), self._operators(), strict=False):
            y = self._add(op, x)
            if y is None:
                continue
            if len(tensors) <= length and self._random.random() < 0.1:
                self._add(op, x)
            if len(tensors) > length:
                break
            if y.shape == trunk.shape:
                x, trunk, branch_length = y, y, 0
            elif branch_length < _LONGEST_BRANCH and y.size <= _MOST_GROWTH * trunk.size:
                x, branch_length = y, branch_length + 1
            else:
                x, branch_length = trunk, 0
        if len(tensors) == 1:  # the backend refuses the input itself, so let it refuse the case
            self._chain.extend(self._claimed[0])
        return self._outputs(tensors[1:])

    def _outputs(self, results: Sequence[Operand]) -> list[Operand]:
        """The ends, and a few from the middle, which show faults that later layers smooth over."""
        names = {y.name for y in results}
        nodes = [node for node in self._case.builder.nodes if node.outputs[0].name in names]
        read = {x.name for node in nodes for x in node.variable_inputs}
        exposed = self._random.sample(results, len(results) // 10)
        outputs = [y for y in results if y.name not in read or y in exposed]
        self._random.shuffle(outputs)
        return outputs

    def _operators(self) -> Iterator[str]:
        joins = [op for op in self._claimed if op in JOINS]
        while True:
            if self._motifs and self._random.random() < 0.3:
                yield from self._random.choice(self._motifs)
            else:
                yield self._random.choice(self._claimed)
            if joins and self._random.random() < 0.4:
                yield self._random.choice(joins)

    def _add(self, op: str, x: Operand) -> Operand | None:
        """With any options, or else with the simplest, as far as the backend takes it."""
        choosers: list[Chooser] = [lambda name, count: self._random.randrange(count), simplest]
        for choose in choosers:
            with self._case.unrecorded(choose):
                self._chain.extend(op, x)
            if self._case.claims.takes(self._case.builder.nodes[-1], self._case.layout):
                return self._chain.tensors[-1]
            self._chain.tensors.pop()
        return None
