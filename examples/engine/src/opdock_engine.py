"""An ONNX engine as a backend of opdock. This one is ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import onnxruntime

import opdock

OPERATORS = """
    Add AveragePool2D BatchMatMul Clip Concat Conv2D DepthwiseConv2D Dequantize FullyConnected
    HardSwish MaxPool2D Mean Mul Pad PRelu Quantize Relu Reshape Resize Sigmoid Slice Softmax Sub
    Tanh Transpose TransposeConv2D
"""

backend = opdock.Backend("engine")
backend.accept(
    *OPERATORS.split(),
    dtypes=["float32", "qint8", "quint8"],
    when=lambda node: all(x.size for x in node.data_operands()),
    finite_only=True,
)


@backend.partition
class Session(opdock.Kernel):
    def __init__(self, partition: opdock.Partition, context: opdock.Context) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = context.settings.threads
        # Its own 8-bit kernels do not conform: their products saturate on processors without VNNI.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        self.session = onnxruntime.InferenceSession(partition.to_onnx(), options)
        self.names = [x.name for x in partition.inputs]

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        results = self.session.run(None, dict(zip(self.names, inputs, strict=True)))
        for output, result in zip(outputs, results, strict=True):
            output[...] = result
