"""A transposed convolution as plain ones.

The result is cut into blocks of stride by stride pixels. A position in the block, its phase, is
only ever reached by the same few taps of the filters, so the pixels of one phase are a plain
convolution of the input with those taps. Neighbouring phases with windows alike share one
convolution, as more channels; that is all of them when the stride divides the filters' size. The
channels of all phases are joined, and then spread out over the blocks.

No filter is filled up with zeros, which would carry a NaN to pixels that it does not reach.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon.movement import Concat
from opdock_neon.steps import Array, Step, temporary
from opdock_neon.windows import MOST_PADDING, weights_refusal

_MOST_PHASES = 1024


class _Convolution(Protocol):
    """What the kernel of a plain convolution has, whatever its type."""

    node: Node[Any]

    @classmethod
    def of(cls, node: Node[Any]) -> Self: ...
    def pack_weights(self, weights: Array) -> None: ...
    def fused(self, **node_fields: Any) -> Self: ...
    def steps(self) -> list[Step]: ...


_Plain = TypeVar("_Plain", bound=_Convolution)


def transposed_refusal(node: Node[Any]) -> str | None:
    return phases_refusal(node) or weights_refusal(node)


def phases_refusal(node: Node[Any]) -> str | None:
    attrs, window = node.attrs, node.inputs[1].shape[1:3]
    if math.prod(attrs.strides) > _MOST_PHASES:
        return f"the product of its strides is over {_MOST_PHASES}"
    for axis in range(2):
        reach = max(window[axis] * attrs.dilations[axis], -attrs.pads[axis][0])
        if reach > MOST_PADDING * attrs.strides[axis]:
            return f"it reaches over more than {MOST_PADDING} pixels of its input"
    return None


class _Window(NamedTuple):
    """Along one axis, a phase's number of taps, and how many blocks back the first one reads."""

    size: int
    lag: int


class _Phases(NamedTuple):
    """Neighbouring phases with the same windows, which are `None` if no tap reaches them."""

    pixels: int
    windows: tuple[_Window, _Window] | None


def _taps(node: Node[Any], axis: int, phase: int) -> list[int]:
    """The taps that reach a phase, in the order of the input pixels that they read."""
    stride, dilation = node.attrs.strides[axis], node.attrs.dilations[axis]
    backwards = reversed(range(node.inputs[1].shape[1 + axis]))
    return [tap for tap in backwards if tap * dilation % stride == phase]


def _runs(node: Node[Any], weights: Array) -> list[tuple[_Phases, Array]]:
    """The phases of each plain convolution, and its filters."""
    attrs = node.attrs
    taps = [[_taps(node, axis, at) for at in range(attrs.strides[axis])] for axis in range(2)]
    runs: list[tuple[tuple[_Window, _Window] | None, list[Array]]] = []
    for rows, columns in itertools.product(*taps):
        windows, filters = None, weights[:, :1, :1]
        if rows and columns:
            y, x = (
                _Window(len(own), own[0] * attrs.dilations[axis] // attrs.strides[axis])
                for axis, own in enumerate((rows, columns))
            )
            windows, filters = (y, x), weights[:, np.array(rows)[:, None], columns]
        # The channels of a group must be neighbours, so a grouped convolution has one phase.
        if not runs or runs[-1][0] != windows or attrs.groups > 1:
            runs.append((windows, []))
        runs[-1][1].append(filters)
    return [(_Phases(len(parts), windows), np.concatenate(parts)) for windows, parts in runs]


class PhaseConvolutions(Generic[_Plain]):
    """The plain convolutions of a transposed one, with their weights packed."""

    def __init__(self, node: Node[Any], weights: Array, kernel_type: type[_Plain]) -> None:
        attrs = node.attrs
        steps = zip(attrs.dilations, attrs.strides, strict=True)
        y_gap, x_gap = (dilation // math.gcd(dilation, stride) for dilation, stride in steps)
        plain = ops.Conv2D(dilations=(y_gap, x_gap), groups=attrs.groups)
        self._kernels = []
        for phases, filters in _runs(node, weights):
            inputs = node.inputs[0], replace(node.inputs[1], shape=filters.shape, data=None)
            kernel = kernel_type.of(replace(node, attrs=plain, inputs=inputs))
            kernel.pack_weights(filters)
            self._kernels.append((phases, kernel))

    def steps(self, node: Node[Any], finish: Callable[[_Plain, int], None]) -> list[Step]:
        """`finish(kernel, pixels)` gives a kernel the node's bias and so on, for so many pixels."""
        x, result, attrs = node.inputs[0], node.outputs[0], node.attrs
        first_blocks = [self._first_block(node, axis) for axis in range(2)]
        crops, sizes = [], []
        for axis, stride in enumerate(attrs.strides):
            crops.append(attrs.pads[axis][0] - first_blocks[axis] * stride)
            sizes.append((crops[axis] + result.shape[1 + axis] + stride - 1) // stride)

        def blocks_of(purpose: str, pixels: int) -> Operand:
            return temporary(result, purpose, (x.shape[0], *sizes, pixels * result.shape[3]))

        steps: list[Step] = []
        parts: list[Operand] = []
        for phases, packed in self._kernels:
            parts.append(blocks_of(f"phases {len(parts)}", phases.pixels))
            kernel = _placed(packed, phases, node, first_blocks, parts[-1])
            finish(kernel, phases.pixels)
            steps += kernel.steps()
        blocks = parts[0]
        if len(parts) > 1:
            blocks = blocks_of("blocks", math.prod(attrs.strides))
            joining = replace(node, attrs=ops.Concat(3), inputs=tuple(parts), outputs=(blocks,))
            steps += Concat.of(joining).steps()
        spread = _native.depth_to_space(
            result.dtype.itemsize, blocks.shape, result.shape, *attrs.strides, *crops
        )
        return [*steps, Step(spread, (blocks,), result)]

    def _first_block(self, node: Node[Any], axis: int) -> int:
        """The last block that is not past the result's start, and leaves no padding negative."""
        lags = (phases.windows[axis].lag for phases, _ in self._kernels if phases.windows)
        return int(min(node.attrs.pads[axis][0] // node.attrs.strides[axis], *lags))


def _placed(
    packed: _Plain, phases: _Phases, node: Node[Any], first_blocks: Sequence[int], part: Operand
) -> _Plain:
    """The kernel that writes `part`. Its sizes say how far the windows go past the input."""
    x, pads = node.inputs[0], [(0, 0), (0, 0)]
    if phases.windows is None:
        # Only the bias arrives here. The input, which might not be finite, gives way to a zero.
        stored_zero = 0 if x.quantization is None else x.quantization.zero_point
        zero = np.full((1, 1, 1, x.shape[3]), stored_zero, x.dtype)
        x = Operand("", zero.shape, x.dtype, x.quantization, data=zero)
        part = replace(part, shape=(1, part.shape[0] * part.shape[1], *part.shape[2:]))
    else:
        pairs = zip(phases.windows, first_blocks, strict=True)
        pads = [(window.lag - first, 0) for window, first in pairs]
    attrs = replace(packed.node.attrs, pads=tuple(pads), activation=node.attrs.activation)
    return packed.fused(attrs=attrs, inputs=(x, packed.node.inputs[1]), outputs=(part,))
