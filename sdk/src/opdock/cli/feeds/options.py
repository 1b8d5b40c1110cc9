"""What a command line says about a model's inputs."""

from dataclasses import replace
from itertools import product

import numpy as np

from opdock.formats.metadata import TensorMetadata
from opdock.ir import TensorSpec
from opdock.records import dataclass

_MOST_STEPS_APART = 1.5


@dataclass(frozen=True)
class InputOptions:
    arguments: tuple[str, ...] = ()
    """Each is a file, a folder or a number, with or without `NAME=` before it."""
    random: bool = False
    seed: int = 0
    shapes: tuple[str, ...] = ()
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    sample_rate: int | None = None

    def over(self, stated: TensorMetadata, spec: TensorSpec) -> TensorMetadata:
        """What the file states about the input `spec`, unless these options say otherwise."""
        if self.mean is not None or self.std is not None or _takes_plain_pixels(spec, stated):
            stated = replace(stated, mean=self.mean, std=self.std)
        return replace(stated, sample_rate=self.sample_rate or stated.sample_rate)


def _takes_plain_pixels(spec: TensorSpec, stated: TensorMetadata) -> bool:
    """Whether the stated normalization is only that of the float model that this was made from.

    Quantizing usually undoes it, and doing both would merely round some pixels the wrong way.
    """
    if spec.quantization is None:
        return spec.dtype.kind != "f"
    if spec.dtype.itemsize > 1 or spec.quantization.axis is not None:
        return False
    lowest, quantization = np.iinfo(spec.dtype).min, spec.quantization
    means, stds = stated.mean or [0.0], stated.std or [1.0]
    for pixel, mean, std in product((0, 255), (min(means), max(means)), (min(stds), max(stds))):
        stored = (pixel - mean) / std / quantization.scale + quantization.zero_point
        if abs(stored - (lowest + pixel)) > _MOST_STEPS_APART:
            return False
    return True
