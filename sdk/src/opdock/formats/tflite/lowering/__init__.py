"""Each of the format's operators written in the IR, one file a family."""

from opdock.formats.tflite.lowering.table import BUILTINS, CUSTOMS

__all__ = ["BUILTINS", "CUSTOMS"]
