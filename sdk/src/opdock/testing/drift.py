"""How far rounding alone can move a graph's results.

A compiler that fuses nodes rounds in other places than they do one by one. What becomes of that
depends on the graph: it fades in one, and in another it grows by a hundred times, or tips a value
over a step. No formula bounds it usefully, so it is measured: the graph is run node by node with
each rounded result moved by as much as its tolerance, and compared with a run that has no noise.
"""

import math
from collections.abc import Sequence

import numpy as np

from opdock.errors import OpdockError
from opdock.ir import Array, Graph, Operand
from opdock.testing.allowance import Allowance
from opdock.testing.subgraphs import Loader, arrays_of, excerpt
from opdock.testing.tolerance import distance, is_exact, relative_tolerance

# Each noise is also tried with the opposite sign, so that a value beside a step does cross it.
_NOISES = ((0, 1), (0, -1), (1, 1), (1, -1))


def drift_of(
    graph: Graph, arrays: Sequence[Array], reference: Loader, allowance: Allowance
) -> list[float]:
    """For each output, the most that an element moved, in stored values."""
    pieces = [excerpt(graph, [node]) for node in graph.nodes]
    calls = [reference(piece) for piece in pieces]

    def run(seed: int, sign: int) -> list[Array]:
        random = np.random.default_rng(seed)
        values = {x.name: array for x, array in zip(graph.inputs, arrays, strict=True)}
        for piece, call in zip(pieces, calls, strict=True):
            results = call(arrays_of(piece.inputs, values))
            for y, result in zip(piece.outputs, results, strict=True):
                if sign and not is_exact(piece.nodes[0], allowance):
                    noise = np.asarray(sign * random.uniform(-1, 1, result.shape))
                    result = _moved(y, result, noise, allowance)
                values[y.name] = result
        return arrays_of(graph.outputs, values)

    try:
        plain, noisy = run(0, 0), [run(seed, sign) for seed, sign in _NOISES]
    except OpdockError:  # noise has reached an index, after which anything can happen
        return [math.inf] * len(graph.outputs)
    return [
        max(float(distance(results[position], still).max(initial=0)) for results in noisy)
        for position, still in enumerate(plain)
    ]


def _moved(operand: Operand, array: Array, noise: Array, allowance: Allowance) -> Array:
    """`noise` lies between -1 and 1, which stand for the tolerance."""
    if operand.quantization is not None:
        bounds, steps = np.iinfo(array.dtype), np.rint(noise * allowance.tolerance_steps)
        return np.array(np.clip(array + steps, bounds.min, bounds.max), array.dtype)
    if array.dtype.kind in "fc":
        factors = 1 + noise * relative_tolerance(array.dtype, allowance)
        return np.array(array * factors, array.dtype)
    return array
