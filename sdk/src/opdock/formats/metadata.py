"""What a model's file says about preparing its inputs and reading its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from opdock.records import dataclass


@dataclass(frozen=True)
class TensorMetadata:
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    """The input takes `(pixel - mean) / std`. Each has one value, or one for each channel."""
    sample_rate: int | None = None
    channels: int | None = None
    """Of sound. A tensor holds the channels of one instant side by side."""
    axis_labels: str | None = None
    """A label file that names each position along the output's axis of classes."""
    value_labels: str | None = None
    """A label file for an output whose values are the numbers of classes."""


@dataclass(frozen=True)
class Metadata:
    """By the names of a signature's inputs and outputs."""

    inputs: Mapping[str, TensorMetadata] = field(default_factory=dict)
    outputs: Mapping[str, TensorMetadata] = field(default_factory=dict)
