"""The kernels for int8 and uint8 quantized tensors. Importing them registers them."""

from opdock_neon.quantized import (  # noqa: F401
    convolution,
    dynamic,
    elementwise,
    lstm,
    reduction,
    tables,
)
