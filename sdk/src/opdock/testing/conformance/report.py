"""What the kit found, for people and for programs."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from opdock.testing.cases.catalog import PERMUTE
from opdock.text import printable

_NAME_WIDTH = 20
_MOST_REASONS = 3


@dataclass(frozen=True)
class Failure:
    op: str
    type: str
    check: str
    problem: str
    test: str | None
    """The shrunk case, as the source of a test."""

    def __str__(self) -> str:
        headline = printable(
            f"{self.op} on {self.type} fails the check of {self.check}: {self.problem}"
        )
        return f"{headline}\n\n{self.test}" if self.test else f"{headline}\n"


@dataclass
class OperatorResult:
    op: str
    passed: Counter[str] = field(default_factory=Counter)
    """Cases, by type."""
    refused: Counter[str] = field(default_factory=Counter)
    """Cases, by reason."""
    failed: list[str] = field(default_factory=list)
    """Types. The first fault ends a type's cases."""
    note: str | None = None

    @property
    def status(self) -> str:
        if self.failed:
            return "failed"
        if self.passed:
            return "passed"
        return "refused" if self.refused else "untested"

    def __str__(self) -> str:
        details = [f"FAILED on {', '.join(self.failed)}"] if self.failed else []
        if self.passed:
            types = ", ".join(self.passed) if len(self.passed) < 5 else f"{len(self.passed)} types"
            details.append(f"{self.passed.total()} passed ({types})")
        if self.refused:
            details.append(f"{self.refused.total()} refused")
        lines = ["; ".join(details) or "untested"]
        lines += [f"  {count} x {why}" for why, count in self.refused.most_common(_MOST_REASONS)]
        lines += [f"  {self.note}"] if self.note else []
        names = [f"{self.op} ", *[""] * (len(lines) - 1)]
        return "\n".join(
            printable(name.ljust(_NAME_WIDTH) + line)
            for name, line in zip(names, lines, strict=True)
        )


@dataclass
class Report:
    backend: str
    device: str
    reference: str
    seed: int
    operators: list[OperatorResult] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    allowances: list[str] = field(default_factory=list)
    """What the backend declares, and was held to in place of the usual tolerances."""
    only_permutes: bool = False
    """Whether nothing else was asked for. Otherwise permutes alone do not make a backend."""

    @property
    def conforms(self) -> bool:
        counted = [x for x in self.operators if x.op != PERMUTE or self.only_permutes]
        return not self.failures and any(result.passed for result in counted)

    def to_dict(self) -> dict[str, Any]:
        operators = [
            {**vars(result), "passed": dict(result.passed), "status": result.status}
            for result in self.operators
        ]
        return {
            "backend": self.backend,
            "device": self.device,
            "reference": self.reference,
            "seed": self.seed,
            "conforms": self.conforms,
            "allowances": self.allowances,
            "operators": operators,
            "failures": list(map(asdict, self.failures)),
        }

    def conclusion(self) -> str:
        """The failures, each with its test, then the allowances and the verdict."""
        passed = sum(result.passed.total() for result in self.operators)
        refused = sum(result.refused.total() for result in self.operators)
        failed = sum(len(result.failed) for result in self.operators) or len(self.failures)
        verdict = "conforms" if self.conforms else "does not conform"
        if not self.conforms and not self.failures:
            verdict += ", for it ran no node that the kit could check"
        counts = f"{passed} case(s) passed, {refused} refused, {failed} failed"
        last = printable(f"{self.backend} ({self.device}) {verdict}: {counts}")
        allowed = [printable(f"Allowed, as it declares: {line}") for line in self.allowances]
        return "\n".join([*map(str, self.failures), *allowed, last])

    def __str__(self) -> str:
        return "\n".join([*map(str, self.operators), "", self.conclusion()])
