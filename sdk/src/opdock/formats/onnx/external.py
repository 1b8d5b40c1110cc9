"""Weights that lie in files beside the model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from opdock.errors import ModelError
from opdock.formats.file import ModelFile
from opdock.formats.magic import GIT_LFS_START
from opdock.formats.onnx.in_place import OWN_FILE
from opdock.ir import Limits
from opdock.mapped import read_content
from opdock.ops.checks import require

if TYPE_CHECKING:
    from pathlib import Path


class ExternalData:
    def __init__(self, file: ModelFile, limits: Limits) -> None:
        self._file = file
        self._limits = limits
        self._loaded_bytes = 0

    def read(self, place: Mapping[str, str]) -> memoryview:
        """The bytes that a tensor's `location`, `offset` and `length` stand for."""
        location = place.get("location", "")
        content = memoryview(self._content(location))
        offset = _count(place, "offset", 0)
        length = _count(place, "length", max(len(content) - offset, 0))
        require(
            offset + length <= len(content),
            f"its data end at byte {offset + length:,} of {location!r}, which has {len(content):,}",
        )
        return content[offset : offset + length]

    def _content(self, location: str) -> bytes:
        if location == OWN_FILE:
            return self._file.content
        from pathlib import PurePosixPath  # most models have no other file

        location = str(PurePosixPath(location))
        if location not in self._file.attachments:
            self._file.attachments[location] = self._load(location)
        return self._file.attachments[location]

    def _load(self, location: str) -> bytes:
        try:
            path = self._locate(location)
            require(path.is_file(), f"its data are in {location!r}, and there is no such file")
            self._loaded_bytes += path.stat().st_size
            self._limits.check("tensor_bytes", self._loaded_bytes, "the external data's size")
            content = read_content(path)
        except (OSError, RuntimeError, ValueError) as error:  # a loop of links, a null byte
            raise ModelError(f"cannot read its data from {location!r}: {error}") from error
        is_pointer = content.startswith(GIT_LFS_START)
        require(not is_pointer, f"{location!r} is a Git LFS pointer; fetch it with `git lfs pull`")
        return content

    def _locate(self, location: str) -> "Path":
        from pathlib import Path

        if self._file.path is None:
            raise ModelError(f"its data are in the file {location!r}: load the model by its path")
        model = Path(self._file.path)
        outside = f"its data are in {location!r}, outside the model's folder"
        require(not Path(location).anchor and ".." not in Path(location).parts, outside)
        path = (model.parent / location).resolve()
        # In Hugging Face's cache, both the model and its data are links into a folder of blobs.
        folders = model.parent.resolve(), model.resolve().parent
        require(any(map(path.is_relative_to, folders)), f"{outside}, by a symbolic link")
        return path


def _count(place: Mapping[str, str], key: str, default: int) -> int:
    value = place.get(key, str(default))
    require(value.isascii() and value.isdigit(), f"its external {key} is {value!r}")
    return int(value)
