"""Moving through one operator's cases: towards those that a backend takes, and smaller ones."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opdock.errors import BackendError
from opdock.ir import Node
from opdock.testing.cases import FAMILIES
from opdock.testing.cases.catalog import GRAPHS
from opdock.testing.cases.choices import (
    REAL_SIZE,
    Chooser,
    Dealer,
    Recipe,
    mostly_simple,
    repeating,
    simplest,
)
from opdock.testing.cases.sketch import Case, Claims, Sketch
from opdock.testing.conformance.checks import check_case
from opdock.testing.conformance.faults import Check, FaultError, RefusedError
from opdock.testing.conformance.harness import Harness
from opdock.testing.subgraphs import all_tensors, arrays_of, shortest_failing, stretch

_PERIODS = (3, 7, 19, 101)
_MOST_SHRINKING_TRIALS = 400
_LARGEST_PRINTED_WHOLE = 32
_MOST_REFUSALS = 2

_Pick = tuple[str, int]


class CaseSearch:
    """The cases of one operator and one type."""

    def __init__(self, harness: Harness, claims: Claims, op: str, type_name: str) -> None:
        self._harness = harness
        self._claims = claims
        self._op = op
        self._type_name = type_name
        self._wanted: object = None
        self._taken_picks: set[_Pick] = set()
        self._refused_picks: Counter[_Pick] = Counter()
        self.refusals: Counter[str] = Counter()

    def draw(self, recipe: Recipe, choose: Chooser = simplest) -> tuple[Case, Recipe]:
        case, recipe = self._sketched(self._claims, recipe, choose)
        with suppress(BackendError):
            if self._harness.needs_finite_inputs(case.graph):
                return self._sketched(replace(self._claims, finite_only=True), recipe, choose)
        return case, recipe

    def accepted(
        self, count: int, real_count: int, seed: int, hints: Sequence[Recipe], patience: int
    ) -> Iterator[tuple[Case, Recipe]]:
        """`count` small cases, and then `real_count` of real size if the operator has such.

        For each that is refused, the nearest that is not takes its place.
        If all are refused, `hints` and then `patience` other cases are offered, to find any.
        """
        name = f"{seed} {self._op} {self._type_name}"
        dealers = [Dealer(name)] * count + [Dealer(name, real_sizes=True)] * real_count
        anchor, refused = None, []
        for number, dealer in enumerate(dealers):
            case, recipe = self.draw(Recipe(seed * 1_000_003 + number), dealer)
            if number >= count and not recipe.picks.get(REAL_SIZE):
                break
            if reason := self._refusal(case):
                self.refusals[reason] += 1
                refused.append(recipe)
            else:
                anchor = anchor or recipe
                self._taken_picks.update(recipe.picks.items())
                yield case, recipe
        if anchor := anchor or self._find_any(hints, patience):
            for recipe in refused:
                yield self._approach(anchor, recipe)

    def reaching(
        self, taker: object, count: int, real_count: int, seed: int, patience: int
    ) -> Iterator[tuple[Case, Recipe]]:
        """`count` cases that go to this kernel or rewrite, if any is found."""
        search = CaseSearch(self._harness, self._claims, self._op, self._type_name)
        search._wanted = taker
        return search.accepted(count, real_count, seed, (), patience)

    def finds_any(self, patience: int) -> bool:
        return self._find_any((), patience) is not None

    def shrink(self, recipe: Recipe, fault: FaultError) -> tuple[Case, FaultError]:
        """The simplest case that was found to have the same kind of fault."""
        case, recipe = self.draw(recipe)
        tried: list[Recipe] = []

        def adopt(candidate: Recipe) -> bool:
            nonlocal case, recipe, fault
            if candidate in tried or len(tried) >= _MOST_SHRINKING_TRIALS:
                return False
            tried.append(candidate)
            smaller, candidate = self.draw(candidate)
            if error := self._fault_in(smaller, fault.check):
                case, recipe, fault = smaller, candidate, error
            return error is not None

        def lower(name: str) -> bool:
            positions = range(recipe.picks.get(name, 0))
            return any(adopt(recipe.picking(name, position)) for position in positions)

        has_shrunk = True
        while has_shrunk:
            has_shrunk = False
            for name in list(recipe.picks):
                has_shrunk |= lower(name)
        operands = [x for node in case.graph.nodes for x in node.inputs if x]
        if max((x.size for x in operands), default=0) > _LARGEST_PRINTED_WHOLE:
            for period in _PERIODS:
                if adopt(replace(recipe, period=period)):
                    break
        if self._op == GRAPHS:
            return self._narrow(case, fault)
        return case, fault

    def _narrow(self, case: Case, fault: FaultError) -> tuple[Case, FaultError]:
        """The shortest stretch of a graph's nodes that has the fault too."""
        graph = case.graph
        values = all_tensors(graph, case.arrays, self._harness.load_reference)

        def fails(nodes: Sequence[Node[Any]]) -> bool:
            nonlocal case, fault
            part = stretch(graph, nodes)
            shorter = Case(part, tuple(arrays_of(part.inputs, values)))
            if error := self._fault_in(shorter, fault.check):
                case, fault = shorter, error
            return error is not None

        shortest_failing(graph.nodes, fails)
        for period in _PERIODS:
            shorter = Case(case.graph, tuple(repeating(array, period) for array in case.arrays))
            if error := self._fault_in(shorter, fault.check):
                return shorter, error
        return case, fault

    def _sketched(self, claims: Claims, recipe: Recipe, choose: Chooser) -> tuple[Case, Recipe]:
        sketch = Sketch(claims, self._op, self._type_name, recipe, choose)
        return sketch.finish(FAMILIES[self._op].draw(sketch))

    def _fault_in(self, case: Case, check: Check) -> FaultError | None:
        try:
            check_case(self._harness, case)
        except FaultError as error:
            return error if error.check is check else None
        except RefusedError:
            pass
        return None

    def _refusal(self, case: Case) -> str | None:
        try:
            if self._wanted and self._wanted not in self._harness.takers(case.graph):
                return "the case does not go to the wanted kernel"
            return self._harness.refusal(case.graph)
        except BackendError:
            return None  # a `validate` that raises is a fault, which checking the case reports

    def _find_any(self, hints: Sequence[Recipe], patience: int) -> Recipe | None:
        starts = [(recipe, simplest) for recipe in (*hints, Recipe(0))]
        guesses = ((Recipe(0), mostly_simple(attempt)) for attempt in range(patience))
        for start, choose in itertools.chain(starts, guesses):
            case, recipe = self.draw(start, choose)
            if self._refusal(case) is None:
                return recipe
        return None

    def _approach(self, anchor: Recipe, target: Recipe) -> tuple[Case, Recipe]:
        """From `anchor`, take over each of `target`'s choices that the backend accepts."""
        case, recipe = self.draw(replace(anchor, seed=target.seed))
        # Most choices are harmless, so they are tried together, and halved where that is refused.
        waiting = [[pick for pick in target.picks.items() if not self._is_hopeless(pick)]]
        while waiting:
            picks = [(name, x) for name, x in waiting.pop() if recipe.picks.get(name) != x]
            if not picks:
                continue
            nearer = self.draw(replace(recipe, picks={**recipe.picks, **dict(picks)}))
            if self._refusal(nearer[0]) is None:
                case, recipe = nearer
                self._taken_picks.update(recipe.picks.items())
            elif half := len(picks) // 2:
                waiting += [picks[half:], picks[:half]]
            else:
                self._refused_picks.update(picks)
        return case, recipe

    def _is_hopeless(self, pick: _Pick) -> bool:
        """Most limits are on one choice, such as the batch, and need not be found again."""
        return self._refused_picks[pick] >= _MOST_REFUSALS and pick not in self._taken_picks
