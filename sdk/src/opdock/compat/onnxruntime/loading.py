"""From a session's arguments to a loaded model, with ONNX Runtime's exceptions."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from opdock.compat.onnxruntime import edits, environment, errors
from opdock.compat.onnxruntime.header import Header
from opdock.compat.onnxruntime.options import SessionOptions
from opdock.errors import BackendError, ModelError, OpdockError, UnsupportedError, located
from opdock.files import whole_file
from opdock.formats.detect import require_protobuf
from opdock.formats.file import ModelFile, ModelSource
from opdock.formats.magic import FLATBUFFER_IDENTIFIERS, ONNX_START, what_it_is
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_WRITES_CONTEXT = "ep.context_enable"


def open_file(source: ModelSource, options: SessionOptions) -> tuple[ModelFile, Header]:
    """The model's file, as the options change it."""
    if options._entries.get(_WRITES_CONTEXT) == "1":
        raise errors.NotImplemented(f"{_WRITES_CONTEXT} is not supported")
    try:
        file = ModelFile.open(source)
    except ModelError as error:
        raise errors.NoSuchFile(str(error)) from error
    file.attachments.update(options._files)
    if file.path is None and (folder := options._entries.get(_WEIGHTS_FOLDER)):
        file = replace(file, path=str(Path(folder, "model.onnx").absolute()))
    is_edited = bool(options._initializers) or environment.seed is not None
    proto = _parse(file, with_weights=is_edited)
    if options._initializers:
        edits.replace_initializers(proto, options._initializers)
    if environment.seed is not None:
        edits.seed_random_nodes(proto, environment.seed)
    if is_edited:
        file = replace(file, content=proto.SerializeToString())
    return file, Header(proto, options)


def load_feeding(
    file: ModelFile, threads: int | None, initializers: Collection[str]
) -> LoadedModel:
    """The model, with these initializers among its inputs."""
    if initializers:
        proto = _parse(file, with_weights=True)
        edits.remove_initializers(proto, initializers)
        file = replace(file, content=proto.SerializeToString())
    try:
        return LoadedModel.open(file, resolve_settings(threads=threads))
    except (BackendError, ModelError) as error:
        raise translated(error, errors.InvalidGraph) from error


def translated(error: BackendError | ModelError, usual: type[ModelError]) -> OpdockError:
    if isinstance(error, BackendError):
        return errors.EPFail(str(error))
    return (errors.NotImplemented if isinstance(error, UnsupportedError) else usual)(str(error))


def save_copy(file: ModelFile, path: Path) -> None:
    """For `optimized_model_filepath`. A program will load that, and the model itself will do."""
    own = None if file.path is None else Path(file.path)
    is_beside = own is not None and own.parent.resolve() == path.parent.resolve()
    if path.suffix == ".ort" or (file.attachments and not is_beside):
        raise errors.NotImplemented(
            f"cannot write {path}: only an .onnx file can be, and beside any external weights"
        )
    if not (own and own.resolve() == path.resolve()):
        try:
            with whole_file(path) as stream:
                stream.write(file.content)
        except OpdockError as error:
            raise errors.Fail(str(error)) from error


def _parse(file: ModelFile, *, with_weights: bool) -> Any:
    content = file.content
    if content[4:8] in FLATBUFFER_IDENTIFIERS:
        raise errors.InvalidProtobuf(f"{file.name} is not an ONNX model; use opdock.load")
    if not content.startswith(ONNX_START):
        raise errors.InvalidProtobuf(f"{file.name}: {what_it_is(content, 'ONNX')}")
    try:
        require_protobuf()
        from opdock.formats.onnx.in_place import without_large_data
        from opdock.formats.onnx.messages import parse_model

        return parse_model(content if with_weights else without_large_data(content))
    except ModelError as error:
        raise translated(located(file.name, error), errors.InvalidProtobuf) from error
