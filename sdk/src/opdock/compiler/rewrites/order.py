"""The core's rewrites, in the order in which they are tried."""

from opdock import ops
from opdock.compiler.rewrites.attention import absorb_transposition, fold_temperature
from opdock.compiler.rewrites.broadcasts import delay_broadcast
from opdock.compiler.rewrites.editor import Veto
from opdock.compiler.rewrites.gated_activations import recognise_gated_activation
from opdock.compiler.rewrites.half_precision import widening_half_precision
from opdock.compiler.rewrites.input_scaling import fold_input_scaling
from opdock.compiler.rewrites.layer_norm import recognise_layer_norm, recognise_rms_norm
from opdock.compiler.rewrites.one_dimensional import raising_1d_work
from opdock.compiler.rewrites.output_scaling import fold_output_scaling
from opdock.compiler.rewrites.padding import fold_padding
from opdock.compiler.rewrites.repeats import drop_neutral_arithmetic, sharing_repeated_work
from opdock.compiler.rewrites.requantization import skip_dequantization
from opdock.compiler.rewrites.reshapes import merge_reshapes
from opdock.compiler.rewrites.softmax import recognise_log_softmax, recognise_softmax
from opdock.compiler.rewrites.spelled_attention import recognise_attention, recognise_rope
from opdock.compiler.rewrites.sweep import sweep
from opdock.compiler.rewrites.turns import gather_at_turn, recognise_update
from opdock.formats.builder import Builder
from opdock.ir import Graph, Operator

_SIMPLIFICATIONS = (
    merge_reshapes,
    recognise_update,
    gather_at_turn,
    drop_neutral_arithmetic,
    skip_dequantization,
    delay_broadcast,
    recognise_layer_norm,
    recognise_rms_norm,
    recognise_softmax,
    recognise_log_softmax,
    recognise_gated_activation,
)
_FOLDS = (
    fold_padding,
    fold_output_scaling,
    fold_input_scaling,
    fold_temperature,
    recognise_attention,
    recognise_rope,
    absorb_transposition,
)


def rewrite(graph: Graph, builder: Builder, veto: Veto | None = None) -> Graph:
    """`graph` with less to compute. `builder` is the one that made it.

    There are two sweeps, because a fold asks whether a tensor has one reader, and that is settled
    only once all the repeated work has been shared.
    """
    first = (*widening_half_precision(graph), *_SIMPLIFICATIONS, sharing_repeated_work(Operator))
    graph = sweep(graph, builder, first, veto)
    second = (merge_reshapes, *raising_1d_work(graph), *_FOLDS, sharing_repeated_work(ops.Reshape))
    return sweep(graph, builder, second, veto)
