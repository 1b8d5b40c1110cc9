"""Finding the graphs that a compiled file should hold.

Lowering gives a graph that serves every input which passes its guards, and a compiled file has no
way back to the model for the others. So the model is lowered for each of the user's examples, and
then for likely inputs that no graph serves yet: small and large sizes, a batch of one and of
several, and the other side of each branch that an input's value has decided.

Other courses turn on a size that the model computes from its data, as a detector's does on whether
it has found anything. No input can be made up for those. Instead the model is lowered again on the
same example, and the size is supposed to be one that fails a guard. That is sound, since a graph
depends on its example only through its guards.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opdock.compiler.lower import Example
from opdock.compiler.pipeline import Compiler
from opdock.errors import InputError, ModelError
from opdock.formats.example_run import RunGraph
from opdock.formats.source import Signature
from opdock.ir import Array, Graph, Shape
from opdock.ir.sizes import Evaluation, Guard, GuardError, Symbol, Values
from opdock.ops.sizes import Expect, ReadSizes
from opdock.runtime.pattern import Pattern, Place, declared_open

_MOST_GUESSED = 8
_MOST_FAILURES = 40
_MOST_BRANCHES = 3
_MOST_GUESSED_ELEMENTS = 1 << 22
_MOST_RELATED_SIZES = 4
_MOST_SUPPOSED = 16
_MOST_UNBOUNDED = 1025
_SECOND_OF_SPEECH = 16000
_SEARCHES = ("NonMaxSuppression", "NonZero", "Unique")
_SMALL_COUNTS = (0, 2, 1, *range(3, 129))
"""Two comes before one, since a graph for several often serves one too."""
_COUNTS = (*_SMALL_COUNTS, *range(129, 1026), *(2**power for power in range(11, 17)))


class Variant(NamedTuple):
    graph: Graph
    pattern: Pattern
    example: Example
    sizes: Values
    """What its symbols are in the example."""
    has_late_guards: bool
    """Whether only a run can tell some of its sizes, or if its loops have a body for each turn."""
    read: Sequence[Symbol]
    """The sizes that a run reads from tensors, in that order."""
    computed: Mapping[Symbol, int]
    """Those of them that turn on the data, each with the most that it may be supposed to be."""

    def may_serve(self, arrays: Sequence[Array], supposed: Mapping[str, int]) -> bool:
        """As far as shapes tell, and the sizes that are `supposed` to be read."""
        try:
            sizes = self.pattern.sizes_of(arrays)
        except GuardError:
            return False
        known = sizes | {x: supposed[x.name] for x in self.sizes if x.name in supposed}
        early = [guard for guard in self.graph.guards if guard.expression.symbols <= known.keys()]
        return Evaluation(known).passes(early)

    def departures(self, guard: Guard) -> Iterator[dict[str, int]]:
        """Ways for a run to fail `guard` by its data: each has the sizes read up to there."""
        read, computed, symbols = self.read, self.computed, guard.expression.symbols
        if computed.keys().isdisjoint(symbols):
            return
        last = max(at for at, x in enumerate(read) if x in symbols)
        earlier = [
            x for x in self.graph.guards if x.expression.symbols.isdisjoint(read[last + 1 :])
        ]
        # A branch tests for equality. A bound that only a large count fails is a tensor's limit.
        for count in _SMALL_COUNTS if guard.relation == ">=" else _COUNTS:
            sizes = {**self.sizes, **{x: min(count, x.high) for x in computed.keys() & symbols}}
            if _holds(guard, sizes):
                continue
            # A second filter keeps no more than the first has, which must then keep as many.
            for other in reversed(earlier):
                if not _holds(other, sizes):
                    for x in computed.keys() & other.expression.symbols:
                        sizes[x] = max(sizes[x], min(count, x.high))
            most = Evaluation(sizes).size
            is_possible = all(sizes[x] <= most(computed[x]) for x in computed.keys() & symbols)
            if is_possible and not _holds(guard, sizes):
                yield {x.name: sizes[x] for x in read[: last + 1] if x in computed}
            if count > 2:  # larger ones fail it in the same way
                return

    @property
    def expected(self) -> list[bytes]:
        """The values that it is only for."""
        expects = (node.attrs for node in self.graph.nodes if isinstance(node.attrs, Expect))
        return [attrs.values.tobytes() for attrs in expects]


class Search:
    """For one signature. `variables` are the first values of its state."""

    def __init__(
        self,
        compiler: Compiler,
        run_graph: RunGraph,
        signature: Signature,
        variables: Sequence[Array],
    ) -> None:
        self.variants: list[Variant] = []
        self._compiler = compiler
        self._run_graph = run_graph
        self._signature = signature
        self._variables = variables

    def add(self, arrays: Sequence[Array], contrary: int | None = None) -> Variant:
        """The graph for these inputs, which is kept unless an earlier one is as good."""
        return self._add(Example([*arrays, *self._variables], self._run_graph, contrary))

    def _add(self, example: Example) -> Variant:
        signature, arrays = self._signature, example.arrays
        pattern = Pattern(signature.graph, signature, arrays, declared_open(signature))
        lowered = self._compiler.lower(
            signature.graph, pattern.inputs, pattern.sizes_of(arrays), example
        )
        is_late = len(lowered.sizes) > len(pattern.sizes_of(arrays))
        is_late |= any(x.attrs.subgraphs and x.attrs.decides for x in lowered.graph.nodes)
        graph = lowered.graph
        read = [x for node in graph.nodes for x in getattr(node.attrs, "defines", ())]
        new = Variant(graph, pattern, example, lowered.sizes, is_late, read, _computed_sizes(graph))
        if new.has_late_guards or not any(
            old.expected == new.expected and old.may_serve(arrays, {}) and not old.has_late_guards
            for old in self.variants
        ):
            self.variants.append(new)
        return new

    def guess(self, first: Sequence[Shape]) -> None:
        """Add variants for the shapes `first`, and for other likely ones."""
        most = len(self.variants) + _MOST_GUESSED
        found = self._guess(first, None, list(self.variants), most - _MOST_GUESSED // 2)
        branches = max((len(variant.expected) for variant in found), default=0)
        for contrary in range(min(branches, _MOST_BRANCHES)):
            self._guess(first, contrary, [], most)
        self._guess(first, None, found, most)
        if not self.variants:  # a network on sound may need thousands of samples
            shapes = [_long_shape(spec.shape or ()) for spec in self._signature.inputs]
            if max(map(math.prod, shapes), default=0) <= _MOST_GUESSED_ELEMENTS:
                with suppress(InputError, ModelError):
                    self.add(filled(self._signature, shapes))

    def _guess(
        self, first: Sequence[Shape], contrary: int | None, found: list[Variant], most: int
    ) -> list[Variant]:
        failures = 0
        for shapes in itertools.chain([first], likely_shapes(self._signature)):
            if len(self.variants) >= most or failures > _MOST_FAILURES:
                break
            arrays = filled(self._signature, shapes)
            if not any(variant.may_serve([*arrays, *self._variables], {}) for variant in found):
                failures += 1
                with suppress(InputError, ModelError):
                    found.append(self.add(arrays, contrary))
                    failures -= 1
        return found

    def suppose(self) -> None:
        """Add variants for the courses that the data may take, where no example has."""
        most, failures = len(self.variants) + _MOST_SUPPOSED, 0
        for variant in self.variants:  # which grows meanwhile
            tried: list[dict[str, int]] = []
            for guard in variant.graph.guards:
                unserved = (x for x in variant.departures(guard) if not self._serves(variant, x))
                for supposed in itertools.islice(unserved, 2):
                    if len(self.variants) >= most or failures > _MOST_FAILURES:
                        return
                    if supposed not in tried:
                        tried.append(supposed)
                        try:
                            self._add(replace(variant.example, supposed=supposed))
                        except (InputError, ModelError):
                            failures += 1

    def _serves(self, like: Variant, supposed: Mapping[str, int]) -> bool:
        """Whether there is a variant for the example of `like`, were these sizes read in it."""
        example = like.example
        return any(
            x.may_serve(example.arrays, supposed)
            and all(a == b for a, b in zip(x.expected, like.expected, strict=False))
            for x in self.variants
        )


def _long_shape(declared: Sequence[int | None]) -> Shape:
    """With a second of speech along each open axis but a batch."""
    is_batched = len(declared) > 1
    return tuple(
        size if size is not None else 1 if is_batched and axis == 0 else _SECOND_OF_SPEECH
        for axis, size in enumerate(declared)
    )


def _holds(guard: Guard, sizes: Values) -> bool:
    return guard.admits(Evaluation(sizes).value(guard.expression))


def _computed_sizes(graph: Graph) -> dict[Symbol, int]:
    """The symbols that are read from data, each with the most that it may be supposed to be.

    Those that come from an input or from shapes are left out. A search finds no more than it has
    rows for. Any other size could make tensors too large to run.
    """
    most = {
        y.name: node.outputs[0].shape[0] if node.op in _SEARCHES else _MOST_UNBOUNDED
        for node in graph.nodes
        if not node.of_sizes
        for y in node.outputs
    }
    reads = (node for node in graph.nodes if isinstance(node.attrs, ReadSizes))
    sources = ((x, node.inputs[0].name) for node in reads for x in node.attrs.defines)
    return {x: most[name] for x, name in sources if name in most}


def filled(signature: Signature, shapes: Sequence[Shape]) -> list[Array]:
    """With ones, which are valid as an index, a length, a mask and a scale."""
    return [
        np.ones(shape, spec.dtype) for spec, shape in zip(signature.inputs, shapes, strict=True)
    ]


def likely_shapes(signature: Signature) -> Iterator[list[Shape]]:
    """The most general first. Inputs agree in the sizes to which the file gives one name."""
    if any(spec.shape is None for spec in signature.inputs):
        return
    labels: dict[Place, object] = {}
    for place in sorted(declared_open(signature)):
        # Within one input, a repeated name is mostly an exporter's word for any size, such as "?".
        name = signature.size_names.get(place, place)
        is_repeated = any(labels.get((place[0], axis)) == name for axis in range(place[1]))
        labels[place] = place if is_repeated else name
    ranks = [len(spec.shape or ()) for spec in signature.inputs]
    batches = {label for (at, axis), label in labels.items() if axis == 0 and ranks[at] > 1}
    others = list(dict.fromkeys(labels[at] for at in sorted(labels) if labels[at] not in batches))
    seen = set()
    for sizes, batch in itertools.product(_likely_sizes(others), (2, 1)):
        shapes = [
            tuple(
                sizes.get(labels[at, axis], batch) if size is None else size
                for axis, size in enumerate(spec.shape or ())
            )
            for at, spec in enumerate(signature.inputs)
        ]
        if (
            tuple(shapes) not in seen
            and max(map(np.prod, shapes), default=0) <= _MOST_GUESSED_ELEMENTS
        ):
            seen.add(tuple(shapes))
            yield shapes


def _likely_sizes(labels: Sequence[object]) -> Iterator[Mapping[object, int]]:
    distinct = {label: 32 * (2 + number) for number, label in enumerate(labels)}
    bases = [distinct]
    if len(labels) <= _MOST_RELATED_SIZES:  # as in a decoder's first run, and in its later ones
        bases += [distinct | {label: size} for size in (1, 0) for label in labels]
    for base in bases:
        yield base
        for total in labels if 2 < len(labels) <= _MOST_RELATED_SIZES else ():
            yield base | {total: sum(base.values()) - base[total]}
    for size in 64, 256, 512, 16, 2, 1:
        yield dict.fromkeys(labels, size)
