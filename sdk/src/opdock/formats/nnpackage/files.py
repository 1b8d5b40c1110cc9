"""The files of a package. No name leads outside it."""

from pathlib import Path
from typing import Protocol

from opdock.errors import ModelError
from opdock.formats.archive import Zip, normalized
from opdock.ir import Limits
from opdock.mapped import read_content
from opdock.ops.checks import require

MANIFEST = "metadata/MANIFEST"


class Files(Protocol):
    def read(self, name: str) -> bytes | None:
        """The content of a file, or `None` if the package has none of that name."""


def _inside(name: str) -> str:
    path = normalized(name)
    is_inside = not path.startswith(("/", "../")) and path != ".." and "\0" not in path
    require(is_inside, f"the package names {name!r}, which is outside it")
    return path


class Folder:
    """Keeps what it reads, so that a pickled model needs no folder."""

    def __init__(self, root: Path, kept: dict[str, bytes]) -> None:
        self._root = root
        self._kept = kept
        self._is_complete = MANIFEST in kept

    def read(self, name: str) -> bytes | None:
        name = _inside(name)
        if name in self._kept or self._is_complete:
            return self._kept.get(name)
        try:
            path = (self._root / name).resolve()
            is_inside = path.is_relative_to(self._root.resolve())
            require(is_inside, f"{name!r} is a link to a file outside the package")
            if path.is_file():
                self._kept[name] = read_content(path)
        except (OSError, RuntimeError, ValueError) as error:  # the last two: link loops, bad names
            raise ModelError(f"cannot read {name!r}: {error}") from error
        return self._kept.get(name)


class Archive:
    """The package may be the archive's root, or a folder in it."""

    def __init__(self, content: bytes, limits: Limits) -> None:
        self._zip = Zip(content, limits)
        names = self._zip.names
        roots = [x.removesuffix(MANIFEST) for x in names if f"/{x}".endswith(f"/{MANIFEST}")]
        require(roots, f"this zip archive is not an nnpackage: it has no {MANIFEST}{self._hint()}")
        require("" in roots or len(roots) == 1, f"the archive holds several packages: {roots}")
        self._root = min(roots)

    def read(self, name: str) -> bytes | None:
        return self._zip.read(self._root + _inside(name))

    def _hint(self) -> str:
        models = [x for x in self._zip.names if x.endswith((".tflite", ".circle", ".onnx"))]
        return f"; unpack it and load {models[0]!r}" if models else ""
