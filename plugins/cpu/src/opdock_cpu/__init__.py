"""opdock's reference backend: every operator, in NumPy and NHWC."""

# Importing a family registers its kernels.
from opdock_cpu import (  # noqa: F401
    conversion,
    convolution,
    detection,
    dynamic_quantization,
    elementwise,
    fourier,
    indexing,
    matrix,
    movement,
    normalization,
    pooling,
    random,
    recurrent,
    reduction,
    regions,
    resize,
    search,
    sizes,
    trees,
)
from opdock_cpu.plugin import backend

__all__ = ["backend"]
