"""The backend object, on which the other modules register their kernels."""

import opdock
from opdock_neon.context import NeonContext

backend = opdock.Backend(
    "neon",
    layout="NHWC",
    context=NeonContext,
    options=["precision"],
    flexible_layout=True,
    open_sizes=True,
)
