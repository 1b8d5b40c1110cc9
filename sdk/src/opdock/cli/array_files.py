"""Writing NumPy's files."""

import zipfile
from collections.abc import Mapping
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from opdock.ir import Array


def save_array(file: IO[bytes], array: Array) -> None:
    # Given a real file, NumPy writes to it in C, and then cannot say why a write failed.
    writer: Any = SimpleNamespace(write=file.write)
    np.save(writer, array)


def save_archive(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez` does, which cannot take an array named `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                save_array(member, array)
