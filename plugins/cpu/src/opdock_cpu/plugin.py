"""The backend object, on which the other modules register their kernels."""

import numpy as np

import opdock


class _NumPyContext(opdock.Context):
    def describe(self) -> str:
        return f"NumPy {np.__version__}"


# Most models come here only to fold constants, so the families which that needs are first.
_FAMILIES = """
    conversion movement elementwise indexing reduction sizes matrix convolution normalization
    pooling resize search recurrent detection dynamic_quantization fourier random regions trees
"""

backend = opdock.Backend(
    "cpu",
    layout="NHWC",
    context=_NumPyContext,
    flexible_layout=True,
    families=[f"opdock_cpu.{family}" for family in _FAMILIES.split()],
)
