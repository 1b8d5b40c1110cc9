"""What a backend says that it can do with an operator: run it, or write it in other operators."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

from opdock.backend.kernel import Kernel
from opdock.errors import BackendError, unknown_name
from opdock.ir import TYPE_NAMES, Node, Operand
from opdock.records import dataclass

Condition: TypeAlias = Callable[[Node[Any]], object]
"""True to take a node, and false or a text with the reason to refuse it."""

RewriteFunction: TypeAlias = Callable[[Any, Node[Any]], Operand | Sequence[Operand] | None]
"""From an `Editor` and a node to the operands that replace its outputs."""


class Claim:
    """What kernels and rewrites both declare. A backend's claims are tried in their order."""

    kind: ClassVar[str]
    op: str
    dtypes: Collection[str] | None
    """The types that every data operand must be among; `None` takes any."""
    tolerance: float
    """The relative error of its float results, where that is more than the kit allows anyway."""
    tolerance_steps: int
    """By how many steps its quantized results may be off."""
    finite_only: bool
    """Whether it is right only for inputs without infinities and NaN."""

    def __post_init__(self) -> None:
        subject = f"the {self.kind} for {self.op}"
        if not 0 <= self.tolerance < 1 or not self.tolerance_steps >= 1:
            raise BackendError(
                f"{subject} needs a tolerance from 0 to below 1, and tolerance_steps of at least 1"
            )
        for name in self.dtypes or ():
            if name not in TYPE_NAMES:
                problem = unknown_name("dtype", str(name), TYPE_NAMES)
                raise BackendError(f"{subject} lists an {problem}")

    def unlisted_type(self, type_names: Iterable[str]) -> str | None:
        """One of these that it does not list."""
        if self.dtypes is not None:
            for name in type_names:
                if name not in self.dtypes:
                    return name
        return None


@dataclass(frozen=True)
class KernelEntry(Claim):
    """A way to run an operator."""

    kind = "kernel"

    op: str
    kernel: type[Kernel]
    dtypes: Collection[str] | None = None
    when: Condition | None = None
    tolerance: float = 0.0
    tolerance_steps: int = 1
    finite_only: bool = False

    def refusal(self, node: Node[Any]) -> str | None:
        """Why this entry does not take a node whose types it lists."""
        answer = True if self.when is None else self.when(node)
        if isinstance(answer, str) and answer:
            return answer
        if not answer:
            return f"the condition of its {self.op} kernel does not hold"
        return self.kernel.validate(node)


@dataclass(frozen=True)
class RewriteEntry(Claim):
    """Another way to write an operator. What it declares holds for the new nodes together."""

    kind = "rewrite"

    op: str
    rewrite: RewriteFunction
    dtypes: Collection[str] | None = None
    tolerance: float = 0.0
    tolerance_steps: int = 1
    finite_only: bool = False
