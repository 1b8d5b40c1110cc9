"""What a backend declares of its arithmetic, and is then held to in place of the defaults."""

from collections.abc import Iterable
from dataclasses import dataclass

from opdock.backend.claims import Claim, KernelEntry, RewriteEntry
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.step import Step


@dataclass(frozen=True)
class Allowance:
    """The widest of what the kernels of some nodes declare."""

    is_half: bool = False
    """Whether float32 is stored and computed as float16."""
    tolerance: float = 0.0
    tolerance_steps: int = 1
    finite_only: bool = False

    def __or__(self, other: "Allowance") -> "Allowance":
        return Allowance(
            self.is_half or other.is_half,
            max(self.tolerance, other.tolerance),
            max(self.tolerance_steps, other.tolerance_steps),
            self.finite_only or other.finite_only,
        )


STRICT = Allowance()


def allowance_of(steps: Iterable[Step]) -> Allowance:
    widest = STRICT
    for step in steps:
        plugin, entries = step.backend.plugin, list[Claim](step.rewrites)
        widest |= Allowance(is_half=step.backend.is_half)
        is_declared = any(map(_terms, plugin.entries.get(step.node.op, ())))
        if is_declared and isinstance(kernel := plugin.find_kernel(step.node), KernelEntry):
            entries.append(kernel)
        for entry in entries:
            widest |= Allowance(False, entry.tolerance, entry.tolerance_steps, entry.finite_only)
    return widest


def declarations(backend: ActiveBackend) -> list[str]:
    """All that `backend` declares, for people to read."""
    plugin = backend.plugin
    subjects: dict[str, list[str]] = {}
    for entry in filter(_terms, plugin.claims()):
        types = f" on {', '.join(entry.dtypes)}" if entry.dtypes else ""
        how = ", rewritten" if isinstance(entry, RewriteEntry) else ""
        subjects.setdefault(f"{types}{how}: {', '.join(_terms(entry))}", []).append(entry.op)
    lines = ["float32 is computed as float16"] if backend.is_half else []
    return lines + [", ".join(ops) + terms for terms, ops in subjects.items()]


def _terms(entry: Claim) -> list[str]:
    terms = [f"a tolerance of {entry.tolerance:g}"] if entry.tolerance else []
    if entry.tolerance_steps > 1:
        terms.append(f"a tolerance of {entry.tolerance_steps} steps")
    if entry.finite_only:
        terms.append("finite inputs only")
    return terms
