"""The float32 kernels. Importing them registers them."""

from opdock_neon.float32 import attention, convolution, elementwise, matrix, recurrent, reduction  # noqa: F401
