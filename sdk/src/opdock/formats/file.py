"""A model's bytes, and those of the files that it refers to."""

from __future__ import annotations

import os
from dataclasses import field
from typing import TypeAlias

from opdock.errors import ModelError
from opdock.mapped import read_content
from opdock.records import dataclass

ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ModelFile"


@dataclass(frozen=True, eq=False)
class ModelFile:
    """Everything needed to read a model again, here or on another machine."""

    name: str
    """What errors call the model."""
    content: bytes
    """Empty for a folder."""
    path: str | None = None
    """Absolute."""
    attachments: dict[str, bytes] = field(default_factory=dict)
    """Each other file that a reader has opened, by its relative name. Readers look here first."""

    @classmethod
    def open(cls, source: ModelSource) -> ModelFile:
        if isinstance(source, ModelFile):
            return source
        if isinstance(source, bytes | bytearray | memoryview):
            return cls("the model's bytes", bytes(source))
        if not isinstance(source, str | os.PathLike):
            raise ModelError(f"a model is a path or bytes, not {type(source).__name__}")
        path = os.fspath(source)
        try:
            content = b"" if os.path.isdir(path) else read_content(path)
            return cls(
                path, content, path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
            )
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise ModelError(f"a path cannot be read ({error}); pass content as bytes") from error
