"""Composites that become one operator without a look at their decomposition.

A name says less than it seems to. Exporters disagree on whether attention with no mask is causal,
and may hide a factor inside `odml.rms_norm`. Those run their decomposition, in which the compiler's
rewrites find the operators.
"""

from functools import partial

from opdock import ops
from opdock.formats.tflite.flexbuffer import option_map
from opdock.formats.tflite.lowering.table import Lower, options_of
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.formats.tflite.parsed import Operation, Subgraph
from opdock.ir import Operand

_HEADS_FIRST = (0, 2, 1, 3)


def composite_lowering(operation: Operation, subgraph: Subgraph) -> Lower | None:
    """Masked attention on [batch, positions, heads, channels], as LiteRT's delegates take it."""
    options = options_of(operation, "StableHLOCompositeOptions")
    tensors = [subgraph.tensors[at] for at in operation.inputs if at is not None]
    if (
        options.name != "odml.scaled_dot_product_attention"
        or not len(operation.inputs) == len(tensors) == 4
    ):
        return None
    attributes = option_map(bytes(options.composite_attributes))
    is_known = {"scale"} <= set(attributes) <= {"scale", "logit_cap"}
    if not is_known or not all(type(x) in (int, float) and x > 0 for x in attributes.values()):
        return None
    if any(x.type != "FLOAT32" or len(x.shape) != 4 for x in tensors):
        return None
    (batch, positions, heads, depth), keys, values, mask = (x.shape for x in tensors)
    fits = (keys[0], keys[3]) == (batch, depth) and keys[:3] == values[:3]
    scores = zip(mask, (batch, heads, positions, keys[1]), strict=True)
    if not fits or not keys[2] or heads % keys[2] or any(n not in (1, all_) for n, all_ in scores):
        return None
    cap = attributes.get("logit_cap", 0.0)
    return partial(
        _attention, ops.Attention(scale=attributes["scale"], soft_cap=cap, zeroed_rows="hidden")
    )


def _attention(attrs: ops.Attention, g: TfliteWriter, *inputs: Operand) -> Operand:
    g.builder.renumber()
    *sequences, mask = inputs
    mixed = g.op(attrs, *(g.transpose(x, _HEADS_FIRST) for x in sequences), mask)
    return g.transpose(mixed, _HEADS_FIRST)
