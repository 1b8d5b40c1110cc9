"""Buffers with guard bytes on both sides, in the host's memory or a device's."""

import numpy as np

from opdock.backend.contract import Context
from opdock.ir import Array, Operand

NAN_BYTE = 0xFF
"""Repeated, it is NaN in every float type, which spoils any result that it gets into."""

OTHER_BYTE = 0x5A

_LEAST_GUARD = 1024
_MOST_GUARD = 16384


def filled(operand: Operand, byte: int) -> Array:
    return np.full(operand.nbytes, byte, np.uint8).view(operand.dtype).reshape(operand.shape)


class GuardedBuffer:
    """Uses only what every `Context` has, so a device's memory is checked like the host's."""

    def __init__(
        self, context: Context, operand: Operand, guard: int, *, misaligned: bool = False
    ) -> None:
        self.operand = operand
        self._context = context
        self._guard = guard
        nbytes = context.nbytes(operand)
        margin = self._aligned(_LEAST_GUARD + min(nbytes, _MOST_GUARD))
        self._start = margin + (operand.dtype.itemsize if misaligned else 0)
        self._end = self._start + nbytes
        rows = {0: _bytes(-(-(self._end + margin) // _LEAST_GUARD) * _LEAST_GUARD)}
        if context.nbytes(rows[0]) != rows[0].nbytes:
            # It does not store a row of bytes as it is, so each guard is an operand of its own.
            self._start = self._aligned(context.nbytes(_bytes(margin)))
            self._end = self._aligned(self._start + nbytes)
            rows = dict.fromkeys((0, self._end), _bytes(margin))
        arena = context.allocate(max(rows) + context.nbytes(rows[0]))
        self._rows = [(at, row, context.view(arena, at, row)) for at, row in rows.items()]
        for _, row, view in self._rows:
            context.upload(view, filled(row, guard))
        self._own = context.view(arena, self._start, operand)
        self.buffer = context.view(arena, self._start, operand)
        """The kernel's view."""

    def write(self, array: Array) -> None:
        lent = array.copy()
        self._context.upload(self._own, lent)
        lent[...] = filled(self.operand, OTHER_BYTE)  # the contract frees it on return

    def read(self) -> Array:
        array = filled(self.operand, NAN_BYTE)
        self._context.download(self._own, array)
        return array.copy()  # as it is now, even if the download has not waited

    def holds(self, array: Array) -> bool:
        """Whether it is as writing `array` would leave it. A device may store fewer bits."""
        contents = self.read().tobytes()
        if contents == array.tobytes() or array.dtype.kind != "f":
            return contents == array.tobytes()
        fresh = GuardedBuffer(self._context, self.operand, self._guard)
        fresh.write(array)
        return contents == fresh.read().tobytes()

    def overrun(self) -> str | None:
        """Where the guards were written to, if they were."""
        counts = {"after": 0, "before": 0}
        for offset, row, view in self._rows:
            contents = np.empty(row.shape, np.uint8)
            self._context.download(view, contents)
            before, after = contents[: max(self._start - offset, 0)], contents[self._end - offset :]
            counts["before"] += int(np.count_nonzero(before != self._guard))
            counts["after"] += int(np.count_nonzero(after != self._guard))
        return next((f"{count} byte(s) {side}" for side, count in counts.items() if count), None)

    def _aligned(self, nbytes: int) -> int:
        return -(-nbytes // self._context.alignment) * self._context.alignment


def _bytes(count: int) -> Operand:
    return Operand("guard", (count,), np.dtype(np.uint8))
