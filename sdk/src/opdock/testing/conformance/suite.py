"""All the cases that follow from what a backend claims."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from opdock.errors import ConfigError, blaming, unknown_name
from opdock.ir import TYPE_NAMES
from opdock.ops.catalog import OPERATORS
from opdock.testing.cases import FAMILIES
from opdock.testing.cases.catalog import GRAPHS, PERMUTE
from opdock.testing.cases.choices import Dealer, Recipe
from opdock.testing.cases.layers import layers_among
from opdock.testing.cases.sketch import Case, Claims
from opdock.testing.conformance.checks import check_case, check_transfers, is_still_working
from opdock.testing.conformance.faults import Check, FaultError, RefusedError
from opdock.testing.conformance.harness import Harness
from opdock.testing.conformance.report import Failure, OperatorResult, Report
from opdock.testing.conformance.search import CaseSearch
from opdock.testing.reproduce import Reproduction
from opdock.testing.subgraphs import has_subgraphs

# A backend that lists many types gets the full count for these, and a share for the others.
_MAIN_TYPES = ("float32", "qint8", "quint8")
_MOST_TYPES_IN_FULL = 4
_SHARE_OF_OTHERS = 1 / 8

# A backend that claims little has time for more cases of each kind, and so for more combinations.
_CASES_IN_A_SHORT_RUN = 400
_ENOUGH_CASES = 160

# Cases of real size come on top of the small ones, and each costs about ten times as much.
_SHARE_OF_REAL_SIZE = 1 / 4
_MOST_OF_REAL_SIZE = 16

_GRAPHS_FOR_A_LAYER = 16
_SHARE_OF_A_SPECIAL_KERNEL = 1 / 4
_PATIENCE = 400
_PATIENCE_WITH_A_REWRITE = 60
_PERMUTES_OFFERED = 12
_RESIZED = 3  # one case in so many, where a backend takes open sizes


def conform(
    harness: Harness,
    ops: Iterable[str] | None = None,
    *,
    seed: int = 0,
    effort: float = 1.0,
    show: Callable[[OperatorResult], object] = lambda result: None,
) -> Report:
    """Test `ops`, or all that the backend claims. `show` gets each result as soon as it is in."""
    if seed < 0 or not 0 < effort < math.inf:
        raise ConfigError("the seed must not be negative, and the effort must be positive")
    backend = harness.backend
    with blaming(backend.id, "to describe its device"):
        report = Report(backend.id, backend.context.describe(), harness.reference_id, seed)
    report.allowances = harness.declarations
    try:
        if not backend.context.host_memory:
            check_transfers(harness)
    except FaultError as fault:
        report.failures.append(Failure("Context", "uint8", fault.check, fault.problem, None))
        return report

    suite = _Suite(harness, report, seed, effort)
    chosen = suite.subjects if ops is None else _chosen(ops, suite.subjects, backend.id)
    report.only_permutes = ops is not None and chosen == [PERMUTE]
    for op in chosen:
        report.operators.append(suite.test(op))
        show(report.operators[-1])
        if suite.has_lost_device:
            break
    return report


def _chosen(ops: Iterable[str], subjects: Collection[str], backend_id: str) -> list[str]:
    chosen = list(dict.fromkeys([ops] if isinstance(ops, str) else ops))
    for op in chosen:
        if op not in subjects:
            is_known = op in FAMILIES
            problem = (
                f"it has no {op} kernel" if is_known else unknown_name("operator", op, subjects)
            )
            raise ConfigError(f"backend {backend_id!r}: {problem}")
    return chosen


class _Suite:
    def __init__(self, harness: Harness, report: Report, seed: int, effort: float) -> None:
        self._harness = harness
        self._report = report
        self._seed = seed
        self._effort = effort
        self._plugin = harness.backend.plugin
        types = {
            op: {name for entry in entries for name in entry.dtypes or TYPE_NAMES}
            for op, entries in self._plugin.entries.items()
            if op not in self._plugin.custom_ops
        }
        self._claims = Claims(
            self._plugin.id,
            harness.backend.context.host_memory,
            types,
            harness.takes,
            is_half=self._harness.backend.is_half,
        )
        self._claims = self._graph_claims = self._with_rewritten_types(self._claims)
        self._last_passed: Case | None = None
        self.has_lost_device = False
        # Permutes first, since other cases rest on them, and graphs last.
        self.subjects = [PERMUTE] if self._offers_permutes() else []
        self.subjects += sorted({*self._plugin.entries, *self._plugin.rewrites})
        self.subjects += [GRAPHS] if self._types(GRAPHS) else []
        shares = sum(sum(self._shares(op).values()) for op in self.subjects if op in FAMILIES)
        self._least_count = min(_CASES_IN_A_SHORT_RUN / max(shares, 1), _ENOUGH_CASES)

    def test(self, op: str) -> OperatorResult:
        if op not in FAMILIES or op in self._plugin.custom_ops:
            return OperatorResult(op, note=self._why_untested(op))
        result = OperatorResult(op)
        if op == GRAPHS and (failed := self._drop_failed_operators()):
            result.note = f"without {', '.join(failed)}, which failed alone"
        shares = self._shares(op)
        if not shares and op != GRAPHS:
            result.note = self._why_no_type(op)
        hints: list[Recipe] = []
        for type_name, share in shares.items():
            self._test_type(result, type_name, share, hints)
            if self.has_lost_device:
                return result
        if result.status == "refused":
            result.note = "it took none of the kit's cases; check_graph tests one of your own"
        if result.failed and any(x.dtypes is None for x in self._plugin.entries.get(op, ())):
            result.note = "a kernel that lists no dtypes claims every type"
        return result

    def _with_rewritten_types(self, claims: Claims) -> Claims:
        """A rewrite need not list its types, so those for which it brings a node in are sought."""
        likely = set(_MAIN_TYPES).union(*claims.types.values())
        offered = {
            op: {name for entry in entries for name in entry.dtypes or likely}
            for op, entries in self._plugin.rewrites.items()
            if op in FAMILIES and op not in self._plugin.custom_ops
        }
        own = {op: set(claims.types.get(op, ())) for op in offered}
        hopeful = replace(claims, types={**claims.types, **{x: own[x] | offered[x] for x in own}})
        for op, names in offered.items():
            for name in names.intersection(FAMILIES[op].types) - own[op]:
                if CaseSearch(self._harness, hopeful, op, name).finds_any(_PATIENCE_WITH_A_REWRITE):
                    own[op].add(name)
        return replace(claims, types={**claims.types, **own})

    def _test_type(
        self, result: OperatorResult, type_name: str, share: float, hints: list[Recipe]
    ) -> None:
        claims = self._graph_claims if result.op == GRAPHS else self._claims
        search = CaseSearch(self._harness, claims, result.op, type_name)
        for case, recipe in self._cases(search, result.op, type_name, share, tuple(hints)):
            hints[:] = [recipe]
            try:
                check_case(self._harness, case, resizes=result.passed[type_name] % _RESIZED == 0)
            except RefusedError as refusal:
                result.refused[str(refusal)] += 1
            except FaultError as fault:
                if not self._is_lost(result.op, type_name, fault) and not result.failed:
                    self._record(result.op, type_name, *search.shrink(recipe, fault))
                    self._is_lost(result.op, type_name, fault)
                result.failed.append(type_name)
                break
            else:
                result.passed[type_name] += 1
                self._last_passed = case
        result.refused += search.refusals

    def _is_lost(self, op: str, type_name: str, fault: FaultError) -> bool:
        """After a fault, record it if the device is gone, since all that follows would fail."""
        if not is_still_working(self._harness, self._last_passed):
            problem = f"it is lost, so the run stops here. Nothing works since: {fault.problem}"
            self._report.failures.append(Failure(op, type_name, Check.DEVICE, problem, None))
            self.has_lost_device = True
        return self.has_lost_device

    def _drop_failed_operators(self) -> list[str]:
        """Leave them out of the graphs, in which they would only fail again. Gives their names."""
        types = self._claims.types
        failed = {x.op: x.failed for x in self._report.operators if x.failed and x.op in types}
        kept = {op: set(names).difference(failed.get(op, ())) for op, names in types.items()}
        self._graph_claims = replace(self._claims, types=kept)
        return list(failed)

    def _cases(
        self, search: CaseSearch, op: str, type_name: str, share: float, hints: Sequence[Recipe]
    ) -> Iterator[tuple[Case, Recipe]]:
        usual = FAMILIES[op].count
        if op == GRAPHS:
            usual = min(
                usual, _GRAPHS_FOR_A_LAYER * len(layers_among(self._graph_claims, type_name))
            )
        full = max(usual, self._least_count)
        count = math.ceil(full * share * self._effort)
        real_count = round(
            min(full * _SHARE_OF_REAL_SIZE, _MOST_OF_REAL_SIZE) * share * self._effort
        )
        patience = round(_PATIENCE * share)
        yield from search.accepted(count, real_count, self._seed, hints, 0 if hints else patience)
        # Beside a general kernel, one for a special case might get no case by chance.
        entries = self._plugin.entries.get(op, ())
        kernels = [x.kernel for x in entries if type_name in (x.dtypes or TYPE_NAMES)]
        rewrites = [
            x.rewrite
            for x in self._plugin.rewrites.get(op, ())
            if type_name in (x.dtypes or TYPE_NAMES)
        ]
        # Nor might a rewrite, which gets only what the kernels and the earlier rewrites refuse.
        special = [*kernels[:-1], *(rewrites if len(kernels + rewrites) > 1 else ())]
        for taker in dict.fromkeys(special):
            extra = math.ceil(count * _SHARE_OF_A_SPECIAL_KERNEL)
            real_extra = round(real_count * _SHARE_OF_A_SPECIAL_KERNEL)
            yield from search.reaching(taker, extra, real_extra, self._seed, patience)

    def _record(self, op: str, type_name: str, case: Case, fault: FaultError) -> None:
        reproduction = Reproduction(case, self._plugin.id, self._harness.settings)
        title = f"{op} {type_name}"
        if has_subgraphs(case.graph):
            test = reproduction.rerun(title, self._seed, self._effort)
        else:
            test = reproduction.source(title)
        self._report.failures.append(Failure(op, type_name, fault.check, fault.problem, test))

    def _shares(self, op: str) -> dict[str, float]:
        """For each type, its share of the full count of cases."""
        types = self._types(op)
        in_full = types if len(types) <= _MOST_TYPES_IN_FULL else (types[0], *_MAIN_TYPES)
        return {name: 1 if name in in_full else _SHARE_OF_OTHERS for name in types}

    def _types(self, op: str) -> list[str]:
        defined = FAMILIES[op].types
        if op == PERMUTE and not self._claims.host_memory:  # no other type gets to the device
            return [name for name in defined if any(name in x for x in self._claims.types.values())]
        if op == GRAPHS:
            return [name for name in defined if layers_among(self._graph_claims, name)]
        return [name for name in defined if op == PERMUTE or name in self._claims.types.get(op, ())]

    def _offers_permutes(self) -> bool:
        search, dealer = (
            CaseSearch(self._harness, self._claims, PERMUTE, "float32"),
            Dealer(PERMUTE),
        )
        cases = (search.draw(Recipe(0), dealer)[0] for _ in range(_PERMUTES_OFFERED))
        hooks, context = self._plugin.hooks, self._harness.backend.context
        with blaming(self._plugin.id, "to offer a Permute kernel"):
            return any(hooks.opdock_permute(node=x.graph.nodes[0], context=context) for x in cases)

    def _why_no_type(self, op: str) -> str:
        types = FAMILIES[op].types
        if op in self._plugin.entries:
            return f"it is defined for {', '.join(types)}"
        plain, _ = CaseSearch(self._harness, self._claims, op, types[0]).draw(Recipe(0))
        return f"no case came within its reach, as in: {self._harness.refusal(plain.graph)}"

    def _why_untested(self, op: str) -> str:
        is_misspelt = difflib.get_close_matches(op, OPERATORS, cutoff=0.75)
        if is_misspelt and op not in self._plugin.custom_ops:
            return unknown_name("operator", op, OPERATORS)
        return "a custom operator, for which there is no reference"
