"""ONNX's operators in the IR, one file a family."""

# Importing a family enters its operators in the table.
from opdock.formats.onnx.lowering import (  # noqa: F401
    activation,
    attention,
    convolution,
    dynamic_quantization,
    einsum,
    elementwise,
    experimental,
    fused,
    generators,
    identity,
    indexing,
    integer,
    matrix,
    microsoft_quantized,
    normalization,
    packed,
    pooling,
    quantization,
    random,
    recurrent,
    reduction,
    resize,
    search,
    shapes,
    signal,
    slicing,
    softmax,
    warping,
)
from opdock.formats.onnx.lowering.table import bind, is_lowered

__all__ = ["bind", "is_lowered"]
