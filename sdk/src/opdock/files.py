"""Writing a file whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from opdock.errors import OpdockError


@contextmanager
def whole_file(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A stream that becomes `path` when the block ends well, and leaves no trace otherwise.

    Unless it is `durable`, a loss of power may leave the file damaged.
    """
    if path.exists() and not path.is_file():
        raise OpdockError(f"cannot write {path}: it is not a regular file")
    target = path.resolve()
    draft = target.with_name(f".opdock-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise  # stdout's, from within the block
    except OSError as error:
        raise OpdockError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if draft.exists():
            draft.unlink()
