"""Attention, and the rotation that gives its queries and keys their positions."""

import math
from typing import Literal

from opdock.ir import Operand, Operator, Shape
from opdock.ops.checks import broadcasts_to, require, require_rank, require_same_type
from opdock.records import dataclass

_WIDEST_WINDOW = 2**31 - 1


def _broadcasts_to(shape: Shape, whole: Shape) -> bool:
    pairs = zip(shape, whole, strict=False)
    return len(shape) == len(whole) and all(broadcasts_to(own, size) for own, size in pairs)


@dataclass(frozen=True, kw_only=True)
class Attention(Operator):
    """softmax(scale * queries @ keys.T + mask) @ values, each [batch, heads, positions, channels].

    Keys and values may have fewer heads, each of which serves a run of the queries' heads. The mask
    has rank 4 and broadcasts to the scores.

    Query `i` has the position `start + i` among the keys. `starts` is int32 [batch], and without it
    the last query has the position of the last key. A key outside a query's window has the score
    -inf, and a kernel need not read its value.
    """

    auxiliary_inputs = (4,)

    scale: float
    keys_before: int | None = None
    keys_after: int | None = None
    """The window: how many keys a query sees on each side of its position. Causal is 0 after."""
    soft_cap: float = 0.0
    """If positive, a score `s` becomes `soft_cap * tanh(s / soft_cap)` before the mask is added."""
    zeroed_rows: Literal["none", "hidden", "nan"] = "none"
    """Which queries get weights of zero, not NaN: those whose scores are all -inf, or any."""
    fill: float | None = None
    """Where the mask has this value, it takes the place of the score, and is not added to it."""
    sinks: tuple[float, ...] = ()
    """If given, each head of queries has one more score in its softmax, which weighs no value."""

    def infer(
        self,
        queries: Operand,
        keys: Operand,
        values: Operand,
        mask: Operand | None = None,
        starts: Operand | None = None,
    ) -> Operand:
        for role, x in ("queries", queries), ("keys", keys), ("values", values):
            require_rank(x, 4, role)
        require(queries.dtype.kind == "f", "the queries must be floating-point, not {}", queries)
        require_same_type(queries, keys, values, *filter(None, [mask]))
        (batch, heads, positions, depth), (_, key_heads, length, _) = queries.shape, keys.shape
        require(
            heads and key_heads, "the queries {} and the keys {} must have heads", queries, keys
        )
        fits = keys.shape == (batch, key_heads, length, depth) and not heads % key_heads
        require(fits, "the keys {} do not fit the queries {}", keys, queries)
        require(
            values.shape[:3] == keys.shape[:3], "the values {} do not fit the keys {}", values, keys
        )
        if mask is not None:
            scores = batch, heads, positions, length
            require(_broadcasts_to(mask.shape, scores), "the mask {} does not fit the scores", mask)
        if starts is not None:
            fits = starts.type_name == "int32" and starts.shape == (batch,)
            require(fits, "the starts must be an int32 for each of the batch, not {}", starts)
        fits = not self.sinks or len(self.sinks) == heads
        require(fits, "{} sinks do not fit the heads of {}", len(self.sinks), queries)
        for reach in self.keys_before, self.keys_after:
            require(0 <= (reach or 0) <= _WIDEST_WINDOW, "a window cannot reach {} keys", reach)
        require(0 <= self.soft_cap < math.inf, "the soft cap cannot be {}", self.soft_cap)
        return queries.result((batch, heads, positions, values.shape[3]))


@dataclass(frozen=True)
class Rope(Operator):
    """x * cosines + turned(x) * sines, where each pair of channels (a, b) is turned to (-b, a).

    The tables have the rank of `x`, and broadcast along all axes but the last. That one may be
    shorter than in `x`, whose further channels stay as they are.
    """

    interleaved: bool = False
    """Whether pairs are neighbours. Otherwise each has one channel from each half."""

    def infer(self, x: Operand, cosines: Operand, sines: Operand) -> Operand:
        require(x.dtype.kind == "f" and x.rank, "the input must be a float array, not {}", x)
        require_same_type(x, cosines, sines)
        require(
            cosines.shape == sines.shape, "the tables {} and {} differ in shape", cosines, sines
        )
        fits = cosines.rank and _broadcasts_to(cosines.shape[:-1], x.shape[:-1])
        fits = fits and 0 < cosines.shape[-1] <= x.shape[-1] and cosines.shape[-1] % 2 == 0
        require(fits, "the tables {} do not fit {}", cosines, x)
        return x.result()
