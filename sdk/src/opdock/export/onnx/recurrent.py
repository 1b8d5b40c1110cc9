"""The recurrent layers that ONNX's own operators can stand for."""

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.export.onnx.file import OnnxFile, integers
from opdock.ir import Array, Node, Operand

# The operator, and which of our gates each of its gates is.
_LAYERS = {"Rnn": ("RNN", [0]), "Gru": ("GRU", [0, 1, 2]), "Lstm": ("LSTM", [0, 3, 1, 2])}


def is_standard(node: Node[Any]) -> bool:
    """Whether it has the usual functions, constant float weights, and nothing else."""
    attrs, x = node.attrs, node.inputs[0]
    usual = type(attrs)(reverse=attrs.reverse)
    if isinstance(attrs, ops.Gru):
        usual = replace(usual, reset_after=attrs.reset_after)
    weights, _, extras = _inputs(node)
    are_constant = all(w is None or w.data is not None for w in weights)
    return attrs == usual and x.dtype == np.float32 and are_constant and not any(extras)


def write_recurrent(file: OnnxFile, node: Node[Any]) -> list[str]:
    op, order = _LAYERS[node.op]
    (weights, recurrent, *biases), states, _ = _inputs(node)

    def reordered(stacked: Operand | None) -> Array:
        if stacked is None:
            return np.zeros((1, weights.shape[0]), np.float32)
        gates = np.split(np.asarray(stacked.data), len(order))
        return np.concatenate([gates[gate] for gate in order])[None]

    options = {"linear_before_reset": int(node.attrs.reset_after)} if op == "GRU" else {}
    sequence, *last = file.add_multiple(
        op,
        len(node.outputs),
        node.inputs[0],
        reordered(weights),
        reordered(recurrent),
        np.concatenate([reordered(bias) for bias in biases], axis=1),
        None,
        *(file.add("Unsqueeze", state, integers(0)) for state in states),
        hidden_size=states[0].shape[1],
        direction="reverse" if node.attrs.reverse else "forward",
        **options,
    )
    # Each has an axis for the directions.
    squeezed = [file.add("Squeeze", state, integers(0)) for state in last]
    return [file.add("Squeeze", sequence, integers(1)), *squeezed]


def _inputs(node: Node[Any]) -> tuple[list[Any], list[Operand], list[Operand | None]]:
    """Both matrices and both biases; the states; and what else a layer may have."""
    _, weights, recurrent, *rest = node.inputs
    count = len(node.outputs) - 1
    states, (bias, *extras) = rest[:count], rest[count:]
    recurrent_bias = extras.pop() if isinstance(node.attrs, ops.Gru) else None
    return [weights, recurrent, bias, recurrent_bias], states, extras
