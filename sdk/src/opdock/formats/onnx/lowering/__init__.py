"""ONNX's operators in the IR, one file a family."""

from opdock.formats.onnx.lowering.table import bind, is_lowered

__all__ = ["bind", "is_lowered"]
