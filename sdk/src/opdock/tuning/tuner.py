"""Measure, search, and check the result end to end."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from opdock.backend.registry import Registry
from opdock.compiler.rules import Rules
from opdock.compiler.schedule import Planned
from opdock.ir import Array, Graph
from opdock.runtime.inputs import checked_inputs
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.observer import Observer
from opdock.runtime.plan import Plan
from opdock.runtime.timing import time_in_turns
from opdock.tuning.jobs import JobMaker, rule_key
from opdock.tuning.nodes import NodeTimes
from opdock.tuning.permutes import Routes
from opdock.tuning.placement import Placement, RuleKey, addressable_operators
from opdock.tuning.search import search

_FEWEST_RUNS = 10
# A mixed plan that wins by less than this may owe it to noise, and the plainer plan is kept.
_LEAST_GAIN = 1.03


@dataclass(frozen=True)
class Candidate:
    placement: Placement
    is_mixed: bool
    """Whether the search found it. The others follow from an order of preference alone."""
    plan: Plan
    seconds: float
    """The median of whole runs."""

    @property
    def name(self) -> str:
        """`mixed`, or the backends that got nodes, as `--backends` would list them."""
        used = {step.backend for step in self.plan.steps if step.permute is None}
        names = [name for name in self.placement.order if name in used]
        return "mixed" if self.is_mixed else ",".join(names or self.placement.order)


@dataclass(frozen=True)
class Outcome:
    candidates: Sequence[Candidate]
    """The first is the plan that the backends give untuned."""
    is_exact: bool
    """Whether the search covered every placement."""

    @property
    def chosen(self) -> Candidate:
        return min(self.candidates, key=lambda c: c.seconds * (_LEAST_GAIN if c.is_mixed else 1))

    @property
    def gain(self) -> float:
        return self.candidates[0].seconds / self.chosen.seconds


def tune(
    model: LoadedModel, inputs: Sequence[Any], *, seconds: float, progress: Callable[[str], None]
) -> Outcome:
    """Find the fastest placement over `model`'s backends. Each measurement lasts `seconds`."""
    with ExitStack() as stack:
        tuner = _Tuner(model, checked_inputs(model.signature.inputs, inputs), seconds, stack)
        return tuner.tune(progress)


class _Entrant(NamedTuple):
    placement: Placement
    model: LoadedModel
    is_mixed: bool


class _Recorder(Observer):
    """Keeps each graph that a run goes through, as it is the first time."""

    def __init__(self) -> None:
        self.graphs: dict[tuple[str, ...], Graph] = {}

    def section(
        self,
        planned: Planned,
        arrays: Sequence[Array],
        run: Callable[[Sequence[Array]], list[Array]],
    ) -> list[Array]:
        self.graphs.setdefault(planned.node_names, planned.graph)
        return run(arrays)


class _Tuner:
    def __init__(
        self, model: LoadedModel, arrays: list[Array], seconds: float, stack: ExitStack
    ) -> None:
        self._model = model
        self._arrays = arrays
        self._seconds = seconds
        self._stack = stack
        self._nodes = NodeTimes()

    def tune(self, progress: Callable[[str], None]) -> Outcome:
        listed = tuple(backend.id for backend in self._model.compiler.backends.preferred)
        phases = len(listed) + 2
        models = {listed: self._load(Placement(listed))}
        latencies = {}
        for phase, backend_id in enumerate(listed, start=1):
            progress(f"[{phase}/{phases}] timing each node on {backend_id}")
            order = _preferring(backend_id, listed)
            if order not in models:
                models[order] = self._load(Placement(order))
            latency = self._nodes.measure(models[order], self._arrays, backend_id, self._seconds)
            latencies[order] = latency
        entrants = [
            _Entrant(Placement.of_steps(order, model.latest_plan().steps), model, is_mixed=False)
            for order, model in models.items()
        ]

        progress(f"[{phases - 1}/{phases}] timing permutes, and searching")
        found, is_exact = self._search(min(latencies, key=latencies.__getitem__))
        entrants = _distinct([*entrants, _Entrant(found, self._load(found), is_mixed=True)])

        progress(f"[{phases}/{phases}] timing {len(entrants)} plan(s) end to end")
        return Outcome(self._race(entrants), is_exact)

    def _race(self, entrants: Sequence[_Entrant]) -> list[Candidate]:
        runs = [partial(entrant.model.run, self._arrays) for entrant in entrants]
        times = time_in_turns(runs, least=_FEWEST_RUNS, seconds=self._seconds)
        return [
            Candidate(placement, is_mixed, model.latest_plan(), statistics.median(own))
            for (placement, model, is_mixed), own in zip(entrants, times, strict=True)
        ]

    def _load(self, placement: Placement) -> LoadedModel:
        """The model under `placement`, after the first run has built what it needs."""
        model = self._stack.enter_context(self._with(placement))
        model.run(self._arrays)
        return model

    def _with(self, placement: Placement) -> LoadedModel:
        return self._model.with_settings(placement.applied_to(self._model.settings))

    def _search(self, order: tuple[str, ...]) -> tuple[Placement, bool]:
        """The cheapest placement of every graph that a run plans, and whether that is exact."""
        model = self._stack.enter_context(self._with(Placement(order)))
        recorder = _Recorder()
        model.run(self._arrays, observer=recorder)
        source, graphs = model.source, recorder.graphs.values()
        backends, rules = model.compiler.backends, Rules(model.settings, source)
        # One rule could not hold the choices for an operator that is in several graphs.
        graphs_with: Counter[RuleKey] = Counter()
        for graph in graphs:
            graphs_with.update(set(map(rule_key, graph.nodes)))
        addressable = {key for key in addressable_operators(source) if graphs_with[key] == 1}

        nodes: dict[RuleKey, str] = {}
        is_exact = True
        for graph in graphs:
            maker = JobMaker(graph, backends, rules, self._nodes.seconds_of, addressable)
            solution = search(list(maker.jobs()), Routes(graph, backends))
            is_exact &= solution.is_exact
            nodes |= {key: name for key in addressable if (name := solution.choices.get(key))}
        return Placement(order, nodes), is_exact


def _preferring(backend_id: str, listed: Sequence[str]) -> tuple[str, ...]:
    """The order for a single-backend plan: what it refuses goes to the reference, if listed."""
    reference = Registry().reference
    fallback = [name for name in listed if reference is not None and name == reference.id]
    return tuple(dict.fromkeys([backend_id, *fallback, *listed]))


def _distinct(entrants: Sequence[_Entrant]) -> list[_Entrant]:
    """Of those that run every step in the same place, the first."""
    by_places: dict[Hashable, _Entrant] = {}
    for entrant in entrants:
        places = tuple((step.name, step.backend) for step in entrant.model.latest_plan().steps)
        by_places.setdefault(places, entrant)
    return list(by_places.values())
