"""For a backend that takes open sizes: a result must not depend on the shape that it planned for.

A case is written again with a symbol for each size of its inputs, and planned once. That plan is
then resized, as far as the guards allow, and compared with plans that were made for those shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from opdock.compiler.place import UnplacedError
from opdock.compiler.schedule import Schedule
from opdock.errors import BackendError, InputError
from opdock.ir import Array, Graph, Shape
from opdock.ir.sizes import Evaluation, Guard, Symbol, Values, recording, size_of
from opdock.runtime.frame import Frame
from opdock.testing.cases.sketch import Case
from opdock.testing.conformance.derived import with_shapes
from opdock.testing.conformance.faults import Check, FaultError, RefusedError
from opdock.testing.conformance.guarded_frame import GuardedFrame
from opdock.testing.conformance.harness import Harness
from opdock.testing.trial import Trial

_CHANGES: tuple[Callable[[int], int], ...] = (
    lambda size: size + size // 4 + 1,
    lambda size: max(size // 2, 1),
)


def check_resizing(harness: Harness, case: Case) -> None:
    graph, example = _with_open_sizes(case.graph)
    if graph is None:
        return
    try:
        # All are resized before any runs, as a model keeps the kernels of earlier shapes.
        for fixed, schedule in list(_resized(harness, harness.unshared(graph), example)):
            _compare(harness, fixed, schedule, case.arrays)
    except (BackendError, FaultError, InputError) as error:
        problem = error.problem if isinstance(error, FaultError) else error
        cause = f"right at fixed shapes, but planned with open sizes for {_shapes(case.graph)}"
        raise FaultError(Check.RESIZE, f"{cause}, {problem}") from error


def _with_open_sizes(graph: Graph) -> tuple[Graph | None, Values]:
    """Equal sizes of one axis share a symbol, as they must where operands broadcast."""
    places = [list(enumerate(x.shape, start=-x.rank)) for x in graph.inputs]
    symbols = {place: Symbol(f"axis{place[0]}") for shape in places for place in shape}
    example = {symbol: size for (_, size), symbol in symbols.items()}
    with recording(example) as decided:
        opened = with_shapes(graph, [tuple(size_of(symbols[x]) for x in y) for y in places])
    return opened and replace(opened, guards=decided.guards), example


def _resized(harness: Harness, graph: Graph, example: Values) -> Iterator[tuple[Graph, Schedule]]:
    try:
        outline, schedule = harness.outline(graph, example)
    except UnplacedError:  # it need not take every node that it takes at fixed shapes
        return
    yield graph.at(Evaluation(example)), schedule
    for change in _CHANGES:
        sizes = _changed(example, change, [*graph.guards, *outline.guards])
        if sizes != example and (resized := outline.at(Evaluation(sizes))):
            yield graph.at(Evaluation(sizes)), resized


def _changed(example: Values, change: Callable[[int], int], guards: Sequence[Guard]) -> Values:
    """As many sizes as may change: each alone, or else with those that it is equal to."""
    sizes = dict(example)
    for symbol, size in example.items():
        for group in [symbol], [x for x in example if example[x] == size]:
            candidate = sizes | dict.fromkeys(group, change(size))
            if Evaluation(candidate).passes(guards):
                sizes = candidate
                break
    return sizes


def _compare(harness: Harness, graph: Graph, resized: Schedule, given: Sequence[Array]) -> None:
    arrays = [_fitted(array, x.shape) for array, x in zip(given, graph.inputs, strict=True)]
    try:
        expected = Frame(harness.plan(harness.unshared(graph))).run(arrays)
    except (InputError, RefusedError):  # an index may be out of range at this shape
        return
    trial = Trial(graph, arrays, expected, harness.load_reference, harness.allowance(graph))
    trial.allows_drift = True
    if problem := trial.mismatch(GuardedFrame(resized).run(arrays)):
        raise FaultError(Check.RESIZE, f"at {_shapes(graph)} {problem}")


def _fitted(array: Array, shape: Shape) -> Array:
    """Cut short or repeated along each axis, so that the values stay in the operator's domain."""
    if not array.size:
        return np.ones(shape, array.dtype)
    positions = (np.arange(size) % own for size, own in zip(shape, array.shape, strict=True))
    return np.array(array[np.ix_(*positions)], order="C")


def _shapes(graph: Graph) -> str:
    return ", ".join(str(list(x.shape)) for x in graph.inputs)
