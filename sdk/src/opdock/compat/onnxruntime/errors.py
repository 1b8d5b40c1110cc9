"""ONNX Runtime's exceptions. Each is one of opdock's as well."""

# ruff: noqa: N818 - the names are ONNX Runtime's

from opdock.errors import BackendError, InputError, ModelError, OpdockError, UnsupportedError

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class InvalidArgument(InputError):
    """An input or the name of an output does not fit the model."""


class NoSuchFile(ModelError):
    """The model's file cannot be read."""


class InvalidProtobuf(ModelError):
    """The file is not an ONNX model."""


class InvalidGraph(ModelError):
    """The model is inconsistent, or past a limit."""


class NotImplemented(UnsupportedError):
    """No backend takes one of the model's nodes, or an option cannot be heeded."""


class Fail(ModelError):
    """A run failed, or was terminated."""


class EPFail(BackendError):
    """A backend failed."""


class _NeverRaised(OpdockError):
    """A program may still name it in an `except` clause."""


DeviceReset = EngineError = ModelLoadCanceled = ModelLoaded = _NeverRaised
ModelRequiresCompilation = NoModel = NotFound = RuntimeException = _NeverRaised
