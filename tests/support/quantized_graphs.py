"""Quantized graphs that run on neon alone, between guard pages, and are judged by cpu."""

import numpy as np

from opdock import Quantization, TensorSpec, ops
from opdock.testing import load_graph
from support.native import run_kernel
from support.neon_graphs import launch_names, recorded_programs


def stored(dtype, *shape):
    """Seeded values from the whole range of an 8-bit type."""
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


def steps_of(dtype, scale, zero=120):
    """A quantization whose zero point lies `zero` steps above the type's least value."""
    return Quantization(scale, zero + np.iinfo(dtype).min)


def check_quantized(build, inputs, threads=1, slack=1, steps=None):
    """Compare neon with cpu, and give the names of the native kernels that ran.

    Each kernel also runs alone, between guard pages and in uneven windows. `steps` quantize the
    inputs, which otherwise have steps of their own.
    """
    specs = [
        TensorSpec(
            f"x{at}", x.shape, x.dtype, steps or steps_of(x.dtype, 0.02 + at / 100, 120 - 20 * at)
        )
        if x.itemsize <= 2
        else x
        for at, x in enumerate(inputs)
    ]
    with recorded_programs() as programs:
        actual = load_graph(build, specs, ["neon"], threads, rewrite=True).run(*inputs)
    expected = load_graph(build, specs, ["cpu"]).run(*inputs)
    for got, wanted in zip(actual.values(), expected.values(), strict=True):
        assert_within_steps(got, wanted, slack)
    for step in (x for steps, _ in programs for x in steps if x.kernel):
        arrays = [np.ones(x.shape, x.dtype) if x.data is None else x.data for x in step.inputs]
        run_kernel(step.kernel, arrays, step.output.shape, step.output.dtype)
    return launch_names(programs)


def assert_within_steps(got, wanted, slack):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype == np.float32:
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
        return
    errors = got.astype(int) - wanted
    assert np.abs(errors).max() <= slack
    # Only ties may differ, so there must be no drift to one side.
    assert abs(errors.sum()) <= 2 + errors.size / 4


def quantized(graph, x, dtype, *steps):
    return graph.add(ops.Quantize(np.dtype(dtype), steps_of(dtype, *steps)), x)


def weighted(graph, attrs, x, shape, zero=None, dtype=None):
    """A product with seeded weights: for each channel as int8 has it, or around `zero`."""
    scale, dtype = 0.05, dtype or x.dtype
    outputs, depth = shape[0], np.prod(shape[1:])
    step = scale * 40 / (x.quantization.scale * 5500 * depth**0.5)
    if zero is None and dtype == np.int8:
        steps = Quantization(np.linspace(step / 2, step, outputs), 0, 0)
    else:
        steps = steps_of(dtype, step, 140 if zero is None else zero)
    # Converters leave the least value out, which opens faster ways. Odd channel counts keep it.
    values = np.maximum(stored(dtype, *shape), np.iinfo(dtype).min + 1 - outputs % 2)
    weights = graph.constant(values, quantization=steps)
    bias_steps = Quantization(steps.scales * x.quantization.scale, 0, 0)
    bias = graph.constant(stored(np.int8, outputs).astype(np.int32) * 50, quantization=bias_steps)
    return graph.add(attrs, x, weights, bias, quantization=steps_of(x.dtype, scale, 110))


def conv(graph, x, outputs, size=(1, 1), kind=ops.Conv2D, zero=None, **attrs):
    depth = 1 if kind is ops.DepthwiseConv2D else x.shape[3] // attrs.get("groups", 1)
    return weighted(graph, kind(**attrs), x, (outputs, *size, depth), zero)
