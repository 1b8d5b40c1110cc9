"""Telling a file's format from its content. A reader is imported when a file needs it."""

from __future__ import annotations

import os

from opdock.errors import ModelError, UnsupportedError
from opdock.formats.file import ModelFile
from opdock.formats.magic import (
    COMPILED_START,
    FLATBUFFER_IDENTIFIERS,
    ONNX_START,
    ZIP_START,
    what_it_is,
)
from opdock.formats.source import SourceModel
from opdock.ir import Limits


def read_model(file: ModelFile, limits: Limits) -> SourceModel:
    """Read `file` with the reader that its content calls for. The caller names it in errors."""
    content = file.content
    if content[4:8] in FLATBUFFER_IDENTIFIERS:
        from opdock.formats.tflite.reader import read_tflite

        return read_tflite(content, limits)
    if content.startswith(COMPILED_START):
        from opdock.formats.compiled.reader import read_compiled

        return read_compiled(content, limits)
    is_folder = not content and (file.attachments or (file.path and os.path.isdir(file.path)))
    if is_folder or content.startswith(ZIP_START):
        from opdock.formats.nnpackage.reader import read_nnpackage

        return read_nnpackage(file, limits)
    if content.startswith(ONNX_START):
        require_protobuf()
        from opdock.formats.onnx.reader import read_onnx

        return read_onnx(file, limits)
    raise ModelError(what_it_is(content, "TFLite, Circle, nnpackage or ONNX"))


def require_protobuf() -> None:
    try:
        import google.protobuf  # noqa: F401
    except ImportError:
        raise UnsupportedError("ONNX models need protobuf: pip install 'opdock[onnx]'") from None
