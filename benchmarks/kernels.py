"""Single operators on one thread, each as a model of its own."""

from collections.abc import Callable
from functools import partial

import numpy as np

import opdock
from benchmarks.networks import Network
from benchmarks.report import MICRO, Section, figure, ratio, table
from benchmarks.runtimes import litert_interpreter
from benchmarks.workload import Workload

Case = tuple[str, tuple[int, ...], Callable[[Network], Network]]

TYPES = ("float32", "int8")
ARITHMETIC: list[Case] = [
    ("Conv 3x3 to 32, stride 2", (1, 224, 224, 3), lambda x: x.conv(32, size=3, stride=2)),
    ("Conv 3x3 to 64", (1, 56, 56, 64), lambda x: x.conv(64, size=3)),
    ("Conv 1x1 to 144", (1, 56, 56, 24), lambda x: x.conv(144)),
    ("Conv 1x1 to 96", (1, 14, 14, 576), lambda x: x.conv(96)),
    ("Depthwise 3x3", (1, 56, 56, 144), lambda x: x.depthwise()),
    ("Depthwise 5x5, stride 2", (1, 28, 28, 240), lambda x: x.depthwise(size=5, stride=2)),
    ("FullyConnected to 1000", (1, 1280), lambda x: x.dense(1000)),
    ("MaxPool 3x3, stride 2", (1, 112, 112, 64), lambda x: x.max_pool()),
    ("Add", (1, 56, 56, 64), lambda x: x.add_input()),
    ("Bilinear resize by 2", (1, 64, 64, 32), lambda x: x.enlarge()),
]
MOVEMENT: list[Case] = [
    ("Transpose to NCHW", (1, 320, 320, 3), lambda x: x.transpose(0, 3, 1, 2)),
    ("Transpose to NHWC", (1, 3, 320, 320), lambda x: x.transpose(0, 2, 3, 1)),
    ("Transpose to NCHW", (1, 56, 56, 128), lambda x: x.transpose(0, 3, 1, 2)),
    ("Transpose", (2000, 1500), lambda x: x.transpose(1, 0)),
    ("Pad height and width by 1", (1, 112, 112, 32), lambda x: x.pad(0, 1, 1, 0)),
    ("Pad channels by 4", (1, 128, 128, 24), lambda x: x.pad(0, 0, 0, 4)),
]
_GIGA = 1e9


def measure(workload: Workload) -> Section:
    header = ["Kernel", "Input", "Type", "opdock, µs", "LiteRT, µs", "Ratio"]
    tables = []
    for cases, yardstick in (ARITHMETIC, "G multiply-adds/s"), (MOVEMENT, "Over a copy"):
        rows = [_row(workload, case, dtype) for dtype in TYPES for case in cases]
        tables.append(table([*header, yardstick], rows, text_columns=3))
    return Section("\n\n".join(tables))


def _row(workload: Workload, case: Case, dtype: str) -> list[str]:
    name, shape, build = case
    network = build(Network(shape, dtype))
    ours, theirs, *copy = _times(workload, network, case in MOVEMENT)
    if copy:
        yardstick = ratio(ours, copy[0])
    else:
        yardstick = figure(network.multiply_adds / ours / _GIGA) if network.multiply_adds else "-"
    figures = figure(ours * MICRO), figure(theirs * MICRO), ratio(ours, theirs)
    return [name, "x".join(map(str, shape)), dtype, *figures, yardstick]


def _times(workload: Workload, network: Network, with_copy: bool) -> list[float]:
    """opdock's seconds, LiteRT's, and those of copying the result."""
    content = network.content()
    # Only its invoke() is timed: copying in and out would cost as much as a small kernel does.
    interpreter = litert_interpreter(content, [network.sample], threads=1)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    with opdock.load(content, threads=1) as model:
        (result,) = model.run(network.sample).values()
        np.testing.assert_allclose(result, expected, atol=1e-3 if result.dtype.kind == "f" else 1)
        copy = [result.copy] if with_copy else []
        return workload.medians(partial(model.run, network.sample), interpreter.invoke, *copy)
