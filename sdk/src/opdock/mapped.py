"""Large files, which take memory only while they are read.

Weights are read long after a load: a plan for a new shape may pack some, and an embedding table is
read in every run. If the model's own file were mapped, cutting it would kill the process, and
writing to it would change the weights. So what is mapped is a copy that has no name. Its pages are
given back once they have been packed, and a later read fetches them again.
"""

import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

LEAST_MAPPED_BYTES = 32 << 20
_HUGE_PAGE = 2 << 20

_FOLDER_ON_DISK = "/var/tmp"
"""Many systems keep /tmp in memory, where a copy would save nothing."""

_PIECE_BYTES = 1 << 18
_COLUMNS_AT_ONCE, _FEWEST_ROWS_BY_COLUMNS = 16, 256


class _Pages(mmap.mmap):
    """As much like `bytes` as readers need: a slice of it is `bytes`, and so is a pickled one."""

    def startswith(self, start: bytes) -> bool:
        return self[: len(start)] == start

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self[:],)


class _Mapping(_Pages):
    """Of a file, so that its pages can be given back."""

    has_been_made = False
    """Most processes make none, and `release` then need not look at each constant."""


def huge_pages(nbytes: int) -> mmap.mmap | None:
    """At least so much new memory, if that is enough for huge pages and the system has them.

    One fault fills a huge page many times sooner than its small ones are filled, each by its own.
    So a last part gets a whole one too, unless it would leave most of that unused.
    """
    rounded = (nbytes + _HUGE_PAGE // 2) // _HUGE_PAGE * _HUGE_PAGE
    if rounded and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError, OverflowError):
            # Linux starts a mapping at a huge page only if its length is a multiple of one.
            pages = _Pages(-1, nbytes + -nbytes % _HUGE_PAGE, mmap.MAP_PRIVATE)
            pages.resize(max(rounded, nbytes))
            pages.madvise(mmap.MADV_HUGEPAGE)
            return pages
    return None


def read_content(path: str | os.PathLike[str]) -> bytes:
    """A file's bytes, which nothing that happens to the file can change."""
    if (size := os.path.getsize(path)) >= LEAST_MAPPED_BYTES:
        # There may be no room for the copy, or the file may have become empty.
        with open(path, "rb") as file, suppress(OSError, ValueError):
            return cast(bytes, _mapped_copy(iter(partial(file.read, _PIECE_BYTES), b"")))
    elif pages := huge_pages(size):
        with open(path, "rb") as file, suppress(OSError):
            if file.readinto(pages) == size and not file.read(1):
                pages.resize(size)
                return cast(bytes, pages)
    return read_whole(path)


def read_whole(path: str | os.PathLike[str]) -> bytes:
    """Without `pathlib`, which takes longer to import than a small model takes to load."""
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def copy_of(array: "NDArray[Any]") -> "NDArray[Any]":
    """A copy in C order. That of a large mapped table at an odd offset is mapped too."""

    def pieces() -> Iterator[memoryview]:
        for piece in np.array_split(array.reshape(-1), array.nbytes // _PIECE_BYTES + 1):
            yield piece.view(np.uint8).data
            release(piece)

    is_large = array.nbytes >= LEAST_MAPPED_BYTES
    if is_large and array.flags.c_contiguous and _mapping_of(array) is not None:
        with suppress(OSError):
            return np.ndarray(array.shape, array.dtype, _mapped_copy(pieces()))
    if array.ndim != 2 or len(array) < _FEWEST_ROWS_BY_COLUMNS or not array.flags.f_contiguous:
        return array.copy()
    # A transposed matrix. NumPy alone would miss the cache at each element, and take up to 8 times
    # as long.
    copy = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], _COLUMNS_AT_ONCE):
        columns = np.s_[:, start : start + _COLUMNS_AT_ONCE]
        copy[columns] = array[columns]
    return copy


def mapped_copies(arrays: Sequence["NDArray[Any]"]) -> list["NDArray[Any]"]:
    """Of contiguous arrays, each on pages of its own. None, if they are few or there is no room."""
    paddings = [-array.nbytes % mmap.PAGESIZE for array in arrays]
    sizes = (array.nbytes + padding for array, padding in zip(arrays, paddings, strict=True))
    *starts, total = accumulate(sizes, initial=0)

    def pieces() -> Iterator[bytes | memoryview]:
        for array, padding in zip(arrays, paddings, strict=True):
            yield from (array.reshape(-1).view(np.uint8).data, bytes(padding))

    if total >= LEAST_MAPPED_BYTES // 2:
        with suppress(OSError):
            mapping = _mapped_copy(pieces())
            pairs = zip(arrays, starts, strict=True)
            return [np.ndarray(x.shape, x.dtype, mapping, start) for x, start in pairs]
    return []


def owns_mapping(array: object) -> bool:
    """Whether this is a whole mapping, as one from `copy_of` is, and no view of another array."""
    if not isinstance(array, np.ndarray) or not isinstance(array.base, _Mapping):
        return False
    return array.nbytes == len(array.base)


def _mapped_copy(pieces: Iterable[bytes | memoryview]) -> _Mapping:
    import tempfile

    with tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or _FOLDER_ON_DISK) as copy:
        copy.writelines(pieces)
        copy.flush()
        _Mapping.has_been_made = True
        return _Mapping(copy.fileno(), 0, access=mmap.ACCESS_READ)


def release(array: "NDArray[Any]") -> None:
    """If `array` views what `read_content` mapped, give its pages back."""
    if _Mapping.has_been_made and (owner := _mapping_of(array)) is not None and array.size:
        first = address_of(array) - address_of(np.frombuffer(owner, np.uint8))
        reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
        start = first + sum(min(reach, 0) for reach in reaches)
        end = first + sum(max(reach, 0) for reach in reaches) + array.itemsize
        start -= start % mmap.PAGESIZE
        owner.madvise(mmap.MADV_DONTNEED, start, end - start)


def _mapping_of(owner: Any) -> _Mapping | None:
    while isinstance(owner, (np.ndarray, memoryview)):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, _Mapping) else None


def release_contents(contents: Iterable[bytes]) -> None:
    for content in contents:
        release(np.frombuffer(content, np.uint8))


def address_of(array: "NDArray[Any]") -> int:
    return int(array.__array_interface__["data"][0])
