"""Linear models."""

from opdock import ops
from opdock.formats.onnx.lowering.ml.scores import (
    Floats,
    Transform,
    best_label,
    label_above,
    matrix,
    of_both_classes,
    samples,
    transformed,
)
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require


def _scores(g: Writer, x: Operand, coefficients: Floats, intercepts: Floats, count: int) -> Operand:
    x = samples(g, x)
    require(len(intercepts) in (0, count), f"{len(intercepts)} intercepts for {count} score(s)")
    bias = g.constant(intercepts, x.dtype) if intercepts else None
    return g.op(ops.FullyConnected(), x, matrix(g, coefficients, count, x, "coefficients"), bias)


@lowers("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    g: Writer,
    x: Operand,
    *,
    coefficients: Floats = (),
    intercepts: Floats = (),
    targets: int = 1,
    post_transform: Transform = "NONE",
) -> Operand:
    return transformed(g, _scores(g, x, coefficients, intercepts, targets), post_transform)


@lowers("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    g: Writer,
    x: Operand,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Ints = (),
    post_transform: Transform = "NONE",
    multi_class: int = 0,  # how it was trained
) -> list[Operand]:
    labels = classlabels_ints
    count = len(intercepts) or len(coefficients) // max(x.shape[-1] if x.rank else 1, 1)
    scores = _scores(g, x, coefficients, intercepts, count)
    if count == 1 and len(labels) == 2:
        both = of_both_classes(g, scores, post_transform, is_share=True)
        return [label_above(g, labels, scores, 0), both]
    return [best_label(g, labels, scores), transformed(g, scores, post_transform)]
