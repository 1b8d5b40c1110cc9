"""Packing buffers into one arena by their lifetimes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate


def pack_blocks(
    blocks: Sequence[tuple[int, int, int]], alignment: int = 64
) -> tuple[list[int], int]:
    """Give each block an offset, and say how many bytes the arena needs.

    A block is (bytes, first step, last step). Two overlap in memory only if they share no step.
    """
    sizes = [-(-nbytes // alignment) * alignment for nbytes, _, _ in blocks]
    # Only the steps at which a block begins count: two that meet do so at one of those.
    steps = sorted({first for _, first, _ in blocks})
    if len(steps) <= 1:  # as for a model that is one task, which asks at every new shape
        *offsets, total = accumulate(sizes, initial=0)
        return offsets, total
    from opdock.backend.gaps import pack_into_gaps

    return pack_into_gaps(sizes, [block[1:] for block in blocks], steps)
