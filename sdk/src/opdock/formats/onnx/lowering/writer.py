"""The writer that an ONNX lowering gets."""

from collections.abc import Sequence

from opdock.formats.builder import Builder
from opdock.formats.writer import Writer


class OnnxWriter(Writer):
    def __init__(self, builder: Builder, opset: int, wanted: Sequence[bool] = (True,)) -> None:
        super().__init__(builder)
        self.opset = opset
        self.wanted = wanted
        """For each output of the node, whether it has a name."""
