"""How a tool watches a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opdock.compiler.schedule import Planned
from opdock.compiler.tasks import Task
from opdock.ir import Array


class Observer:
    """Under an observer the core runs every branch and loop itself, so that their insides show."""

    fuses = True
    """If not, each node is a task of its own."""

    def section(
        self,
        planned: Planned,
        arrays: Sequence[Array],
        run: Callable[[Sequence[Array]], list[Array]],
    ) -> list[Array]:
        """Run a stretch of the model that has no branch or loop."""
        return run(arrays)

    def task(self, task: Task, run_to_end: Callable[[], None]) -> None:
        """Run one task of it. The call waits for the task's device."""
        run_to_end()
