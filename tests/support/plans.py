"""Counting how often a model is planned."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from opdock.compiler.pipeline import Compiler


@contextmanager
def counted_plans():
    """On leaving, the object has the number of `lowerings` and of `placements`."""
    counts = SimpleNamespace()
    with (
        mock.patch.object(Compiler, "lower", autospec=True, side_effect=Compiler.lower) as lower,
        mock.patch.object(
            Compiler, "outline", autospec=True, side_effect=Compiler.outline
        ) as place,
    ):
        yield counts
    counts.lowerings, counts.placements = lower.call_count, place.call_count


def assert_one_graph_serves(loaded, first, *others):
    """Each of the other lists of arrays runs on the graph that was lowered for the first."""
    loaded.run(*first)
    with counted_plans() as counts:
        for arrays in others:
            loaded.run(*arrays)
    assert counts.lowerings == 0
    return loaded
