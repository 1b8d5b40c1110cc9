"""The backend object, on which the other modules register their kernels."""

import opdock
from opdock_neon.context import NeonContext

_PRODUCTS = "Conv2D DepthwiseConv2D FullyConnected"
_REDUCTIONS = "AveragePool2D MaxPool2D Mean ReduceMax ReduceMin Sum Softmax"

# Each module of kernels, with the operators for which it is tried first. Then all are, in order.
_FAMILIES = {
    "float32.elementwise": "",
    "quantized.elementwise": "",
    "quantized.tables": "",
    "generic.elementwise": "Cast Select",
    "float32.convolution": _PRODUCTS,
    "quantized.convolution": _PRODUCTS,
    "float32.transposed": "TransposeConv2D",
    "quantized.transposed": "TransposeConv2D",
    "float32.reduction": f"{_REDUCTIONS} LogSoftmax LayerNorm RmsNorm",
    "float32.matrix": "BatchMatMul",
    "quantized.reduction": f"{_REDUCTIONS} BatchMatMul",
    "arg_extreme": "ArgMax ArgMin",
    "generic.indexing": "Gather GatherElements GatherNd ScatterElements ScatterNd",
    "generic.reduction": "CumSum NonZero TopK",
    "generic.sizes": "Range Sizes",
    "float32.attention": "Attention Rope",
    "packed": "PackedFullyConnected PackedGather",
    "quantized.dynamic": "DynamicConv2D DynamicFullyConnected HybridConv2D",
    "control": "If While",
    "float32.recurrent": "Gru HybridLstm HybridRnn Lstm Rnn",
    "quantized.lstm": "Lstm",
    "quantized.per_channel": "",
    "quantized.wide": "",
    "quantized.wide_layers": "",
    "float32.computed_weights": "",
    "float32.computed_transposed": "",
    "generic.detection": "NonMaxSuppression RoiAlign",
    "generic.float16": "",
    "generic.matrix": "",
    "generic.random": "Random",
    "generic.sampling": "BilinearSample",
    "generic.trees": "TreeEnsemble",
}

backend = opdock.Backend(
    "neon",
    layout="NHWC",
    context=NeonContext,
    options=["precision"],
    flexible_layout=True,
    open_sizes=True,
    families={f"opdock_neon.{family}": ops.split() for family, ops in _FAMILIES.items()},
)
