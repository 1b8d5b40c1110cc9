"""The search against brute force, where the real compiler prices each placement."""

import itertools
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from opdock.backend.registry import Registry
from opdock.compiler.backends import Backends
from opdock.compiler.permute import insert_permutes
from opdock.compiler.place import Placer
from opdock.errors import ConfigError
from opdock.formats.builder import Builder, BuildSetup
from opdock.ir import Graph, Layout, Operand
from opdock.settings import Rule, Settings
from opdock.testing import SimulatedDevice
from opdock.tuning.jobs import JobMaker
from opdock.tuning.permutes import Routes
from opdock.tuning.search import Job, Option, Site, search
from support.layout_law import RandomGraph
from support.toy_backends import toy_backend

HERE, THERE = Site("here", ("host", Layout.UNKNOWN)), Site("there", ("there", Layout.UNKNOWN))


def device(name, layout, **options):
    return SimulatedDevice(name, layout, kernels=toy_backend("lender"), **options)


LINEUPS = {
    "host layouts": lambda: [
        toy_backend("few", "NCHW", ops=["Conv2D", "Add", "Relu", "Mul"]),
        toy_backend("last", "NHWC"),
        toy_backend("flexible", "NCHW", flexible_layout=True),
    ],
    "devices": lambda: [
        device("few", "NHWC", ops=["Conv2D", "Add", "Concat", "Softmax"]),
        device("bare", "NCHW", permutes=False),
        toy_backend("last", "NHWC", flexible_layout=True),
    ],
}


def given_cost(*key):
    return zlib.crc32(repr(key).encode()) % 100


def node_cost(node, backend_id):
    return given_cost(node.name, backend_id)


def permute_cost(step):
    return given_cost(step.node.inputs[0].size, step.input_memory, step.output_memory) // 3


def random_graph(seed, layout):
    """Four operators, some of which become several nodes."""
    builder = Builder(BuildSetup(Layout(layout)))
    positions = itertools.count()

    def add(attrs, *inputs):
        position = next(positions)
        builder.begin(f"op{position}", position % 4)
        return builder.add(attrs, *inputs)

    x = builder.operand(Operand("x", (2, 3, 4, 2), np.dtype(np.float32)))
    outputs = RandomGraph(seed, 5, layout)(SimpleNamespace(add=add, constant=builder.constant), x)
    return Graph((x,), (), tuple(outputs), Layout(layout)).rebuilt(builder.nodes)


def rules_of(choices):
    def find(node):
        return choices.get(node.index) and Rule(choices[node.index], "the rule")

    return SimpleNamespace(find=find, binds=lambda rule, node: True)


def compiled_cost(graph, backends, choices):
    try:
        placed = Placer(backends, rules_of(choices)).place(graph)
    except ConfigError:
        return np.inf
    return sum(
        permute_cost(step) if step.node.index is None else node_cost(step.node, step.backend.id)
        for step in insert_permutes(placed, backends).steps
    )


@pytest.mark.parametrize("lineup", LINEUPS)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("seed", range(8))
def test_no_placement_is_cheaper(seed, layout, lineup):
    graph = random_graph(seed, layout)
    backends = Backends(Settings(backends=tuple(LINEUPS[lineup]())), Registry())
    jobs = list(JobMaker(graph, backends, rules_of({}), node_cost, range(4)).jobs())
    solution = search(jobs, Routes(graph, backends, permute_cost))

    units = sorted({node.index for node in graph.nodes})
    every = itertools.product([*backends.by_id, None], repeat=len(units))
    costs = [compiled_cost(graph, backends, dict(zip(units, one, strict=True))) for one in every]
    assert solution.is_exact
    assert solution.seconds == compiled_cost(graph, backends, solution.choices) == min(costs)


def job(name, reads, here, there=None):
    def option(choice, origins):
        site = HERE if choice == "here" else THERE
        return Option(here if choice == "here" else there, (site,) * len(reads), (site,))

    return Job(name, ["here"] if there is None else ["here", "there"], reads, (name,), option)


def route(name, source, destination):
    return {destination.place: 10}


def test_readers_share_a_permute():
    # Neither reader gains enough to pay for a crossing alone.
    readers = [job("a", ("x",), here=8, there=1), job("b", ("x",), here=8, there=1)]
    solution = search([job("x", (), here=0), *readers], route)
    assert (solution.seconds, solution.choices["a"], solution.choices["b"]) == (12, *["there"] * 2)


def test_a_frontier_too_wide_to_cover_still_gives_a_good_placement():
    names = tuple(f"branch{number}" for number in range(40))
    branches = [job(name, ("x",), here=30, there=1) for name in names]
    solution = search([job("x", (), here=0), *branches, job("y", names, here=0)], route, beam=32)
    assert not solution.is_exact
    assert solution.seconds == 10 + 40 * (1 + 10)
