"""The nodes between sections, which the core does in passing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opdock import ops
from opdock.ir import Array, Node
from opdock.ir.sizes import Evaluation, GuardError, Symbol
from opdock.ops.sizes import Expect, ReadSizes


def do_in_passing(
    node: Node[Any],
    given: Sequence[Array],
    sizes: dict[Symbol, int],
    overwrite: Callable[..., Array] | None,
) -> list[Array]:
    match node.attrs:
        case ReadSizes(defines=symbols):
            sizes.update(zip(symbols, map(int, given[0].flat), strict=True))
        case Expect() as expect:
            if not expect.admits(given[0]):
                raise GuardError
        case ops.Sizes(values=values, shape=shape, dtype=dtype):
            return [np.array(Evaluation(sizes)(values), dtype).reshape(shape)]
        case attrs if node.op == "Overwrite":
            assert overwrite is not None
            return [overwrite(attrs, *given)]
    return []
