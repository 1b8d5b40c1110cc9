"""The backend object, on which the other modules register their kernels."""

import opdock
from opdock_neon.context import NeonContext

# Those that most models need come first.
_FAMILIES = """
    float32.convolution float32.elementwise float32.reduction
    quantized.convolution quantized.reduction quantized.elementwise quantized.tables
    float32.matrix generic.elementwise generic.indexing generic.reduction generic.sizes
    float32.attention packed quantized.dynamic control float32.recurrent quantized.lstm
    generic.random generic.trees
"""

backend = opdock.Backend(
    "neon",
    layout="NHWC",
    context=NeonContext,
    options=["precision"],
    flexible_layout=True,
    open_sizes=True,
    families=[f"opdock_neon.{family}" for family in _FAMILIES.split()],
)
