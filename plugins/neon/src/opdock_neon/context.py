"""The choice of instruction set and precision."""

from __future__ import annotations

import os

import opdock
from opdock_neon import _native

ISA_VARIABLE = "OPDOCK_NEON_ISA"


def select_isa() -> str:
    """Activate the instruction set that the environment forces, or else the best one."""
    name = os.environ.get(ISA_VARIABLE) or _native.supported_isas()[-1]
    try:
        _native.select_isa(name)
    except ValueError as error:
        raise opdock.ConfigError(f"{ISA_VARIABLE}: {error}") from None
    return name


def _checked_precision(name: object, isa: str) -> str:
    if name not in ("float32", "float16"):
        raise opdock.ConfigError(
            f'[backend.neon]: precision must be "float32" or "float16", not {name!r}'
        )
    if name == "float16" and not _native.has_half_vectors():
        raise opdock.ConfigError(
            '[backend.neon]: precision = "float16" needs the half-precision vectors of Armv8.2, '
            f"which this processor lacks with the instruction set {isa!r}; remove the setting"
        )
    return str(name)


class NeonContext(opdock.Context):
    """Host memory. The threads belong to the process, and sleep while no model runs."""

    def __init__(self, settings: opdock.BackendSettings) -> None:
        super().__init__(settings)
        self.isa = select_isa()
        self.precision = _checked_precision(settings.options.get("precision", "float32"), self.isa)

    def describe(self) -> str:
        return f"{self.isa}, float16" if self.precision == "float16" else self.isa
