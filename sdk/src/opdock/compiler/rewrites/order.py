"""The core's rewrites, in the order in which they are tried.

Each is listed with some operators, of which its pattern always contains one. In a graph that has
none of them, the rewrite is not tried, and its file is not imported.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Rewrite
from opdock.compiler.rewrites.placement import PlacementVeto
from opdock.compiler.rewrites.repeats import sharing_repeated_work
from opdock.compiler.rewrites.reshapes import merge_reshapes
from opdock.compiler.rewrites.sweep import sweep
from opdock.formats.builder import Builder
from opdock.ir import Graph, Layout, Operator

_ARITHMETIC = "Add Sub Mul Div"
_SIMPLIFICATIONS = {
    "turns.recognise_update": "Slice",
    "turns.gather_at_turn": "Slice",
    "repeats.drop_neutral_arithmetic": _ARITHMETIC,
    "requantization.skip_dequantization": "Dequantize Bitcast",
    "broadcasts.delay_broadcast": "Tile",
    "repeated_indices.gather_rows": "GatherElements",
    "repeated_indices.scatter_rows": "ScatterElements",
    "layer_norm.recognise_layer_norm": "Sqrt Rsqrt",
    "layer_norm.recognise_expanded_layer_norm": "Sqrt Rsqrt",
    "layer_norm.recognise_rms_norm": "Sqrt Rsqrt",
    "softmax.recognise_softmax": "Exp",
    "softmax.recognise_log_softmax": "Exp",
    "gated_activations.recognise_gated_activation": "Mul Div",
}
_FOLDS = {
    "padding.fold_padding": "Pad",
    "output_scaling.fold_output_scaling": _ARITHMETIC,
    "input_scaling.fold_input_scaling": _ARITHMETIC,
    "attention.fold_temperature": "Softmax",
    "spelled_attention.recognise_attention": "BatchMatMul",
    "spelled_attention.recognise_rope": "Neg",
    "attention.absorb_transposition": "BatchMatMul",
}


def rewrite(graph: Graph, builder: Builder, veto: PlacementVeto | None = None) -> Graph:
    """`graph` with less to compute. `builder` is the one that made it.

    There are two sweeps, because a fold asks whether a tensor has one reader, and that is settled
    only once all the repeated work has been shared. Widening float16 takes one more before
    them, since it would undo any rewrite that moves a Cast, and the two would never end.
    """
    if any(y.dtype.type is np.float16 for node in graph.nodes for y in node.outputs):
        from opdock.compiler.rewrites.half_precision import widening_half_precision

        graph = sweep(graph, builder, [widening_half_precision(graph)], veto)
    first = (merge_reshapes, *_possible(_SIMPLIFICATIONS, graph))
    graph = sweep(graph, builder, (*first, sharing_repeated_work(Operator)), veto)
    second = (merge_reshapes, *_for_1d_work(graph, veto), *_possible(_FOLDS, graph))
    sharing = sharing_repeated_work(ops.Reshape, ops.Add, ops.Select)  # as of each layer's masks
    return sweep(graph, builder, (*second, sharing), veto)


def _for_1d_work(graph: Graph, veto: PlacementVeto | None) -> list[Rewrite]:
    if 3 not in [len(y.shape) for node in graph.nodes for y in node.outputs]:
        return []
    from opdock.compiler.rewrites.one_dimensional import raising_1d_work

    raising = raising_1d_work(graph)
    if raising and graph.layout is Layout.NHWC and any(x.op == "Transpose" for x in graph.nodes):
        from opdock.compiler.rewrites.channels_first import moving_channels_last

        return [*moving_channels_last(graph, veto), *raising]
    return raising


def _possible(rewrites: Mapping[str, str], graph: Graph) -> Iterator[Rewrite]:
    present = {node.op for node in graph.nodes}
    for path, operators in rewrites.items():
        if not present.isdisjoint(operators.split()):
            module, name = path.split(".")
            yield getattr(import_module(f"{__package__}.{module}"), name)
