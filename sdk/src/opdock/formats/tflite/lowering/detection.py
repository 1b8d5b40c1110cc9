"""The custom operator that ends SSD detectors."""

from opdock import ops
from opdock.formats.tflite.lowering.table import custom
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand


@custom("TFLite_Detection_PostProcess")
def detection(
    g: TfliteWriter, boxes: Operand, scores: Operand, anchors: Operand
) -> tuple[Operand, ...]:
    y, x, height, width = (float(g.option(f"{axis}_scale")) for axis in "yxhw")
    is_by_class = g.option("use_regular_nms", False)
    attrs = ops.DetectionPostProcess(
        classes=int(g.option("num_classes")),
        most=int(g.option("max_detections")),
        iou_threshold=float(g.option("nms_iou_threshold")),
        score_threshold=float(g.option("nms_score_threshold")),
        scales=(y, x, height, width),
        classes_per_box=int(g.option("max_classes_per_detection")),
        most_per_class=int(g.option("detections_per_class", 100)) if is_by_class else None,
    )
    return g.op_outputs(attrs, *map(g.dequantized, (boxes, scores, anchors)))
