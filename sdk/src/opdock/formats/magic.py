"""How files start: the formats that are read, and those that are mistaken for them."""

from __future__ import annotations

FLATBUFFER_IDENTIFIERS = (b"TFL3", b"CIR0")
COMPILED_START = b"\x89OPDOCK\n"
GIT_LFS_START = b"version https://git-lfs"
ZIP_START = b"PK"
ONNX_START = b"\x08"  # ONNX has no signature, but its first field is a number: the IR version

_LOOKALIKES = {
    GIT_LFS_START: "a Git LFS pointer; fetch the model with `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer; fetch the model with `git annex get`",
    b"<!doctype html": "an HTML page; download the raw file, not the page that shows it",
    b"<html": "an HTML page; download the raw file, not the page that shows it",
    b"<?xml": "an XML document, perhaps a server's error message",
    b"{": "JSON text",
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"\x89hdf": "an HDF5 file, as Keras saves; convert it to TFLite or ONNX",
    b"\x89png": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"\x93numpy": "a NumPy array",
    b"gguf": "a GGUF file",
}


def what_it_is(content: bytes, expected: str) -> str:
    """Why `content` is not a model of the `expected` formats."""
    if not content:
        return "the file is empty"
    if content[4:8] == b"ORTM":
        return "this is in ONNX Runtime's own format; load the .onnx file that it was made from"
    start = content[:256].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signature, description in _LOOKALIKES.items():
        if start.startswith(signature):
            return f"this is not a model but {description}"
    return f"this is not a {expected} model: it starts with {content[:12]!r}"
