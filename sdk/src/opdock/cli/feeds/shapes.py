"""The option `--shape`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opdock.errors import InputError, unknown_name
from opdock.formats.source import Signature
from opdock.ir import Shape, TensorSpec
from opdock.runtime.default_shapes import is_open
from opdock.runtime.inputs import fits


def narrowed(signature: Signature, texts: Sequence[str]) -> list[TensorSpec]:
    """The inputs under the `--shape` options. One with no name goes to the next open input.

    A name that is no input's may be the file's name for an open size, which many inputs can share.
    """
    specs, size_names = signature.inputs, signature.size_names
    by_name = {spec.name: spec for spec in specs}
    for text in sorted(texts, key=lambda text: "=" not in text):
        name, has_name, sizes = text.rpartition("=")
        if not has_name:
            waiting = [spec for spec in by_name.values() if is_open(spec)] or specs[:1]
            name = waiting[0].name if waiting else ""
        if name in by_name:
            by_name[name] = _with_shape(by_name[name], _parse_shape(sizes), text)
            continue
        places = [place for place, own in size_names.items() if own == name]
        if not places:
            known = [*by_name, *size_names.values()]
            raise InputError(f"--shape {text}: {unknown_name('input', name, known)}")
        if len(size := _parse_shape(sizes)) != 1:
            raise InputError(f"--shape {text}: {name!r} is a size, and takes one number")
        for position, axis in places:
            spec = by_name[specs[position].name]
            own = spec.shape or ()
            by_name[spec.name] = _with_shape(spec, (*own[:axis], *size, *own[axis + 1 :]), text)
    return list(by_name.values())


def _with_shape(spec: TensorSpec, shape: tuple[Any, ...], text: str) -> TensorSpec:
    """`shape` may keep `None` where `spec` has it."""
    if not fits(spec, shape):
        raise InputError(f"--shape {text} does not fit the input {spec.name!r}, which is {spec}")
    return replace(spec, shape=shape)


def _parse_shape(text: str) -> Shape:
    sizes = [size for size in re.split(r"[\s,x]+", text.strip("[]() ")) if size]
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"--shape takes whole numbers, as in 1,3,224,224, not {text!r}")
    return tuple(map(int, sizes))
