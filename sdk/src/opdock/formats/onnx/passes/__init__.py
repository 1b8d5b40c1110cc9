"""Changes to the calls themselves, for what would be lost or costly once they are lowered.

A fusion leaves the calls that it bypasses in the graph. They are lowered only if a caller asks
for one of their tensors.
"""

from opdock.formats.onnx.calls import Body
from opdock.formats.onnx.passes.narrow_constants import widen_constants
from opdock.formats.onnx.passes.packed_weights import keep_weights_packed
from opdock.formats.onnx.passes.scan import scans_as_loops
from opdock.formats.onnx.passes.sequences import resolve_sequences


def _fuse_quantization(body: Body) -> Body:
    """These passes bring in most of the quantized lowerings, which a float model can do without."""
    if not any(call.op in ("QuantizeLinear", "DynamicQuantizeLinear") for call in body.calls):
        return body
    from opdock.formats.onnx.passes.dynamic_quantization import fuse_dynamic_quantization
    from opdock.formats.onnx.passes.quantized_pairs import fuse_quantized_pairs

    return fuse_dynamic_quantization(fuse_quantized_pairs(body))


PASSES = (
    scans_as_loops,
    resolve_sequences,
    widen_constants,
    _fuse_quantization,
    keep_weights_packed,
)
