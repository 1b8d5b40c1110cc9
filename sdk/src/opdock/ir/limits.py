"""Bounds on what a model may ask of the machine."""

from __future__ import annotations

from opdock.errors import ModelError
from opdock.records import dataclass


@dataclass(frozen=True)
class Limits:
    """The keys of a config file's `[limits]` table."""

    rank: int = 16
    nodes: int = 200_000
    tensor_bytes: int = 4 << 30
    nesting: int = 16
    unpacked_bytes: int = 4 << 30
    loop_iterations: int = 200_000
    cached_plans: int = 8
    cached_blob_bytes: int = 1 << 30

    def check(self, limit: str, amount: int, what: str) -> None:
        """Raise if `amount` of `what` is over the limit with that name."""
        if amount > getattr(self, limit):
            raise ModelError(self.message(limit, what, f"{amount:,}, "))

    def message(self, limit: str, what: str, amount: str = "") -> str:
        return (
            f"{what} is {amount}over the limit of {getattr(self, limit):,}; "
            f"raise limits.{limit} in the config if the model is trusted"
        )
