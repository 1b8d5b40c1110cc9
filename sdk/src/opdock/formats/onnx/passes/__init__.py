"""Changes to the calls themselves, for what would be lost or costly once they are lowered.

A fusion leaves the calls that it bypasses in the graph. They are lowered only if a caller asks
for one of their tensors.
"""

from opdock.formats.onnx.passes.dynamic_quantization import fuse_dynamic_quantization
from opdock.formats.onnx.passes.narrow_constants import widen_constants
from opdock.formats.onnx.passes.packed_weights import keep_weights_packed
from opdock.formats.onnx.passes.quantized_pairs import fuse_quantized_pairs
from opdock.formats.onnx.passes.scan import scans_as_loops
from opdock.formats.onnx.passes.sequences import resolve_sequences

PASSES = (
    scans_as_loops,
    resolve_sequences,
    widen_constants,
    fuse_quantized_pairs,
    fuse_dynamic_quantization,
    keep_weights_packed,
)
