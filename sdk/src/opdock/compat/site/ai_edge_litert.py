"""opdock, under the name of LiteRT."""

from opdock.compat import litert as _stand_in
from opdock.compat.packages import exports, impersonate

__version__ = "2.4.1"

_MODULES = (
    *("compiled_model", "cpu_kernel_mode", "cpu_options", "environment", "gpu_options"),
    *("hardware_accelerator", "interpreter", "options", "tensor_buffer"),
)

impersonate(__name__, {f"{__name__}.{name}": exports(_stand_in) for name in _MODULES})
