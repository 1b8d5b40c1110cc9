"""opdock, under the name that LiteRT had."""

from opdock.compat import litert as _stand_in
from opdock.compat.packages import exports, impersonate

__version__ = "2.14.0"

impersonate(__name__, {"tflite_runtime.interpreter": exports(_stand_in)})
