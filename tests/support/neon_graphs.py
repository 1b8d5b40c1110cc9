"""Graphs that run on neon alone and are judged by cpu."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

from opdock import ops
from opdock.testing import load_graph
from opdock_neon import partition
from support.arrays import noise
from support.native import assert_close

SAME = ((1, 1), (1, 1))


@contextmanager
def recorded_programs():
    """Gives a list, which gets the steps and the program of each partition that is compiled."""
    programs = []

    def record(steps, *arguments, original=partition.Program):
        programs.append((steps, original(steps, *arguments)))
        return programs[-1][1]

    with mock.patch.object(partition, "Program", record):
        yield programs


def launch_names(programs):
    return [name for _, program in programs for name, _ in program.sized.launches]


def check_against_cpu(build, inputs, threads=1, layout="NHWC", rewrite=False):
    """Compare neon with cpu, and give the names of the native kernels that ran."""
    with recorded_programs() as programs:
        model = load_graph(build, inputs, ["neon"], threads, layout=layout, rewrite=rewrite)
        actual = model.run(*inputs)
    expected = load_graph(build, inputs, ["cpu"], layout=layout).run(*inputs)
    for got, wanted in zip(actual.values(), expected.values(), strict=True):
        assert got.dtype == wanted.dtype
        if wanted.dtype == np.float32:
            assert_close(got, wanted)
        else:
            np.testing.assert_array_equal(got, wanted)
    return launch_names(programs)


def conv(graph, x, outputs, size=1, kind=ops.Conv2D, **attrs):
    depth = 1 if kind is ops.DepthwiseConv2D else x.shape[3] // attrs.get("groups", 1)
    weights = noise(outputs, size, size, depth) / np.float32(size * depth**0.5)
    return graph.add(kind(**attrs), x, graph.constant(weights), graph.constant(noise(outputs)))


def depthwise(graph, x, **attrs):
    return conv(graph, x, x.shape[3], 3, ops.DepthwiseConv2D, **{"pads": SAME, **attrs})
