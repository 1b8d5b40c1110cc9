"""Shapes for inputs whose sizes the file leaves open, where the user has given none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from opdock.formats.source import Signature
from opdock.ir import Layout, Shape, TensorSpec
from opdock.runtime.inputs import fits

# Networks halve a picture several times, and many need it to halve evenly.
_PICTURE_SIDE = 256


def is_open(spec: TensorSpec) -> bool:
    return spec.shape is None or None in spec.shape


def stated_shapes(signature: Signature) -> tuple[Shape, ...] | None:
    """The shapes that the file gives for the inputs, if it gives them all."""
    if signature.example_shapes is not None:
        return signature.example_shapes
    if any(map(is_open, signature.inputs)):
        return None
    return tuple(cast(Shape, spec.shape) for spec in signature.inputs)


def default_shapes(
    signature: Signature, specs: Sequence[TensorSpec], layout: Layout
) -> list[Shape]:
    """A shape for each of `specs`: the file's own example, or else a likely one."""
    examples = signature.example_shapes or signature.guessed_shapes or [None] * len(specs)
    return [
        example if example is not None and fits(spec, example) else _likely_shape(spec, layout)
        for spec, example in zip(specs, examples, strict=True)
    ]


def _likely_shape(spec: TensorSpec, layout: Layout) -> Shape:
    sizes = spec.shape or ()
    axes = layout.value if len(sizes) == 4 else "N" * len(sizes)
    return tuple(
        (_PICTURE_SIDE if axis in "HW" else 1) if size is None else size
        for size, axis in zip(sizes, axes, strict=True)
    )
