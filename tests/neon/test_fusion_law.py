"""A fused run gives what the same nodes give one by one, whatever the values and the constants.

Each seed strings together nodes that neon likes to fuse. When every tensor is an output of the
graph, none can be fused away, and that run is the judge.
"""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph

pytest.importorskip("opdock_cpu")

CHANNELS, NONE = 8, (0, 0)
EXTREMES = np.float32([0, -0.0, 1e-40, 1e-30, 12582912, 1e20, 3e38, np.inf, np.nan])


class Chain:
    """Writes random nodes into a graph, and keeps every tensor."""

    def __init__(self, graph, x, seed):
        self.graph, self.random, self.tensors = graph, np.random.default_rng(seed), [x]

    @property
    def last(self):
        return self.tensors[-1]

    def add(self, attrs, *others):
        self.tensors.append(self.graph.add(attrs, self.last, *others))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def padding(self, value=None):
        self.add(ops.Pad((NONE, (1, 0), (0, 1), NONE), value=value))


class FloatChain(Chain):
    def extreme(self):
        return self.random.choice(EXTREMES) * self.pick(1, -1)

    def constant(self, *shape, odds=0.4):
        values = self.random.normal(size=shape).astype(np.float32)
        if self.random.random() < odds:
            values.flat[0] = self.extreme()
        return self.graph.constant(values)

    def convolution(self, size):
        kind, depth = ops.Conv2D, self.last.shape[3]
        if size > 1:
            kind, depth = self.pick((kind, depth), (ops.DepthwiseConv2D, 1))
        weights = self.constant(CHANNELS, size, size, depth, odds=0.15)
        self.add(kind(), weights, self.constant(CHANNELS, odds=0.2))

    def enlargement(self):
        whole = self.last
        self.add(ops.MaxPool2D((1, 1), strides=(2, 2)))
        self.add(ops.Resize(whole.shape[1:3], self.pick("nearest", "linear")))
        if self.pick(False, True):
            self.add(ops.Concat(3), whole)

    def start(self):
        form = self.pick("plain", "padded", "enlarged")
        if form == "padded":
            self.padding()
        elif form == "enlarged":
            self.enlargement()
        self.convolution(2 if form == "padded" else 1)

    def there_and_back(self):
        """Two steps that would cancel, but for the range and the precision of floats."""
        value = np.float32(self.pick(1e30, 12582912, 2))
        attrs, back = self.pick((ops.Add(), -value), (ops.Mul(), 1 / value))
        for step in value, back:
            self.add(attrs, self.graph.constant(np.float32([step])))

    def swish(self):
        x = self.last
        self.add(ops.Sigmoid())
        self.add(ops.Mul(), x)

    def gated_residual(self):
        x = self.last
        self.add(ops.Mul(), self.constant(CHANNELS))
        self.add(ops.Add(), x)

    def follow(self):
        self.pick(
            lambda: self.add(ops.HardSwish()),
            lambda: self.add(ops.HardSwish()),
            lambda: self.add(self.pick(ops.Relu(), ops.Clip(-1, 2), ops.Clip(2, -1))),
            lambda: self.add(ops.LeakyRelu(float(self.extreme()))),
            lambda: self.add(ops.PRelu(), self.constant(CHANNELS)),
            lambda: self.add(ops.Add(), self.constant(self.pick(1, CHANNELS))),
            lambda: self.add(ops.Mul(), self.constant(1)),
            lambda: self.add(ops.Add(), self.tensors[0]),
            self.there_and_back,
            self.swish,
            self.gated_residual,
        )()


class ByteChain(Chain):
    def steps(self, dtype):
        zero_point = int(self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1))
        return opdock.Quantization(self.pick(1e-4, 0.05, 0.05, 0.5, 40), zero_point)

    def change_sign(self):
        dtype, shift = (np.uint8, 128) if self.last.dtype == np.int8 else (np.int8, -128)
        steps = self.last.quantization
        self.add(ops.Quantize(dtype, opdock.Quantization(steps.scale, steps.zero_point + shift)))

    def start(self):
        dtype = self.pick(np.int8, np.uint8)
        self.add(ops.Quantize(dtype, self.steps(dtype)))
        self.pick(self.change_sign, self.padding, lambda: self.padding(5))()
        values = self.random.integers(0, 128, (CHANNELS, 2, 2, CHANNELS)).astype(self.last.dtype)
        weights = self.graph.constant(values, quantization=opdock.Quantization(0.004, 64))
        self.add(ops.Conv2D(activation=self.pick(ops.Activation(), ops.Activation(0, 6))), weights)

    def follow(self):
        bounds = self.random.choice([-np.inf, -1e30, -0.025, 0.075, 1.25, 7, 1e30, np.inf], 2)
        self.pick(
            lambda: self.add(self.pick(ops.Relu(), ops.Clip(*bounds.tolist()))),
            lambda: self.add(self.pick(ops.Log(), ops.Exp(), ops.Rsqrt(), ops.HardSwish())),
            lambda: self.add(ops.Quantize(self.last.dtype, self.steps(self.last.dtype))),
            lambda: self.add(self.pick(ops.Add(), ops.Maximum()), self.last),
            lambda: self.add(self.pick(ops.MaxPool2D((1, 2)), ops.ReduceMax((0,)))),
            self.change_sign,
        )()


def fused_and_apart(kind, seed):
    """The last tensor of a fused run, and every tensor of a run that keeps them all."""
    x = np.random.default_rng(seed).normal(size=(1, 6, 6, CHANNELS)).astype(np.float32) * 3
    x[0, 0, 0, 0], x[0, 0, 4, 1], x[0, 4, 0, 2], x[0, 4, 4] = np.nan, np.inf, -np.inf, 1e12

    def run(kept):
        def build(graph, x):
            chain = kind(graph, x, seed)
            chain.start()
            for _ in range(3):
                chain.follow()
            return chain.tensors[kept]

        return list(load_graph(build, [x], ["neon", "cpu"]).run(x).values())

    return run(slice(-1, None))[0], run(slice(1, None))


@pytest.mark.parametrize("seeds", np.arange(400, 700).reshape(6, -1))
def test_floats_differ_by_rounding_alone(seeds):
    for seed in seeds:
        fused, tensors = fused_and_apart(FloatChain, seed)
        # Rounding is relative to the largest channel of a pixel, where the terms of a sum cancel.
        apart = tensors[-1].astype(float)
        sizes = np.where(np.isfinite(apart), np.abs(apart), 0).max(3, keepdims=True)
        scales = np.clip(sizes, 0.1, 1e13)
        is_close = np.isclose(fused / scales, apart / scales, 1e-4, 1e-4, equal_nan=True)
        assert is_close.all(), f"seed {seed}: {fused[~is_close]} for {apart[~is_close]}"


@pytest.mark.parametrize("seeds", np.arange(200, 300).reshape(2, -1))
def test_bytes_do_not_differ(seeds):
    for seed in seeds:
        fused, tensors = fused_and_apart(ByteChain, seed)
        np.testing.assert_array_equal(fused, tensors[-1], f"seed {seed}")
