"""The option `--shape`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from opdock.errors import InputError, unknown_name
from opdock.ir import Shape, TensorSpec
from opdock.runtime.default_shapes import is_open
from opdock.runtime.inputs import fits


def narrowed(specs: Sequence[TensorSpec], texts: Sequence[str]) -> list[TensorSpec]:
    """`specs` under the `--shape` options. One with no name goes to the next open input."""
    by_name = {spec.name: spec for spec in specs}
    for text in sorted(texts, key=lambda text: "=" not in text):
        name, has_name, sizes = text.rpartition("=")
        if not has_name:
            waiting = [spec for spec in by_name.values() if is_open(spec)] or specs[:1]
            name = waiting[0].name if waiting else ""
        if name not in by_name:
            raise InputError(f"--shape {text}: {unknown_name('input', name, by_name)}")
        spec, shape = by_name[name], _parse_shape(sizes)
        if not fits(spec, shape):
            raise InputError(f"--shape {text} does not fit the input {name!r}, which is {spec}")
        by_name[name] = replace(spec, shape=shape)
    return list(by_name.values())


def _parse_shape(text: str) -> Shape:
    sizes = [size for size in re.split(r"[\s,x]+", text.strip("[]() ")) if size]
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"--shape takes whole numbers, as in 1,3,224,224, not {text!r}")
    return tuple(map(int, sizes))
