"""The backend object, on which the other modules register their kernels."""

from __future__ import annotations

import opdock
from opdock_neon.context import NeonContext

_PRODUCTS = "Conv2D DepthwiseConv2D FullyConnected"
_REDUCTIONS = "AveragePool2D MaxPool2D Mean ReduceMax ReduceMin Sum Softmax"
_BYTES = "qint8 quint8"

# Each module of kernels, with the operators for which it is tried first, and perhaps their types.
# Then all are, in order.
_FAMILIES = {
    "float32.elementwise": "",
    "float32.unary": "",
    "quantized.elementwise": f"Add Mul Sub Quantize Dequantize {_BYTES}",
    "quantized.tables": "",
    "generic.elementwise": "Cast Select",
    "float32.convolution": f"{_PRODUCTS} float32",
    "quantized.convolution": f"{_PRODUCTS} {_BYTES}",
    "resize": "Resize",
    "quantized.resize": "Resize",
    "float32.transposed": "TransposeConv2D",
    "quantized.transposed": "TransposeConv2D",
    "float32.reduction": f"{_REDUCTIONS} LogSoftmax LayerNorm RmsNorm",
    "quantized.reduction": _REDUCTIONS,
    "float32.matrix": "BatchMatMul",
    "quantized.matrix": "BatchMatMul",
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
