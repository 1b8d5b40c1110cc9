"""opdock, under the name of ONNX Runtime."""

from opdock.compat import onnxruntime as _stand_in
from opdock.compat.onnxruntime import errors as _errors
from opdock.compat.packages import exports, impersonate

_API = exports(_stand_in)
_NATIVE = _API | exports(_errors)

impersonate(
    __name__,
    {
        "onnxruntime": _API,
        "onnxruntime.capi": {},
        "onnxruntime.capi._pybind_state": _NATIVE,
        "onnxruntime.capi.onnxruntime_pybind11_state": _NATIVE,
        "onnxruntime.capi.onnxruntime_inference_collection": _API,
        "onnxruntime.capi.build_and_package_info": {
            "package_name": __name__,
            "__version__": _stand_in.__version__,
        },
    },
)
