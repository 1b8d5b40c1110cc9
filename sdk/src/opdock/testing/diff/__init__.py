"""Where two placements of a model disagree."""

from opdock.testing.diff.compare import Comparison, NodeErrors, compare
from opdock.testing.diff.finding import Finding

__all__ = ["Comparison", "Finding", "NodeErrors", "compare"]
