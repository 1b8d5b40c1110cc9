"""Each of the format's operators written in the IR, one file a family."""

from opdock.formats.tflite.lowering import (  # noqa: F401 (importing a family fills the tables)
    audio,
    convolution,
    detection,
    elementwise,
    filling,
    image,
    indexing,
    lstm,
    matrix,
    mediapipe,
    normalization,
    padding,
    random,
    recurrent,
    reduction,
    search,
    shapes,
    slicing,
    stablehlo,
    tensorflow,
    volume,
)
from opdock.formats.tflite.lowering.table import BUILTINS, CUSTOMS

__all__ = ["BUILTINS", "CUSTOMS"]
