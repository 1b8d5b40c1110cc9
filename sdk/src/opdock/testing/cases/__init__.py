"""The conformance kit's cases, one file a family of operators."""

# Importing a family registers it.
from opdock.testing.cases import (  # noqa: F401
    attention,
    binary,
    control,
    conversion,
    convolution,
    detection,
    graphs,
    hybrid,
    indexing,
    matrix,
    movement,
    normalization,
    packed,
    permute,
    pooling,
    recurrent,
    reduction,
    resize,
    search,
    signals,
    sizes,
    trees,
    unary,
)
from opdock.testing.cases.catalog import FAMILIES

__all__ = ["FAMILIES"]
