"""The options of LiteRT's `CompiledModel`. Only the number of threads has an effect.

The rest choose and tune LiteRT's hardware, which opdock's settings do here.
"""

import enum
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Self


class HardwareAccelerator(enum.IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass(slots=True)
class CpuOptions:
    num_threads: int = 0
    """Less than 1 leaves the count to opdock's settings."""
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


class GpuOptions(SimpleNamespace):
    """Takes any option."""


class EnvironmentOptions(SimpleNamespace):
    """Takes any option."""


class Options:
    cpu_options: CpuOptions
    gpu_options: GpuOptions
    hardware_accelerators: HardwareAccelerator

    def __init__(
        self,
        hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU,
        cpu_options: CpuOptions | None = None,
        gpu_options: GpuOptions | None = None,
    ) -> None:
        self.hardware_accelerators = hardware_accelerators
        self.cpu_options = cpu_options or CpuOptions()
        self.gpu_options = gpu_options or GpuOptions()

    @classmethod
    def create(cls) -> Self:
        return cls()


class Environment:
    options: EnvironmentOptions

    def __init__(self, options: EnvironmentOptions) -> None:
        self.options = options

    @classmethod
    def create(cls, options: EnvironmentOptions | None = None, **paths: str) -> Self:
        return cls(options or EnvironmentOptions(**paths))

    def close(self) -> None:
        """It holds nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
