"""Open sizes: what a shape holds where the model leaves a size to its inputs.

A `Size` is an expression over `Symbol`s. Arithmetic on it gives another expression, and an
expression that comes out constant is a plain `int`. So code that only computes with sizes serves
every shape at once.

Code that must decide something about a size (a comparison, `int`, `range`) gets the answer that
holds for one example, and the condition under which it holds is recorded as a `Guard`. What was
built that way is right for every shape that passes its guards, whatever the code did.
"""

from opdock.ir.sizes.formulas import Formulas
from opdock.ir.sizes.guards import (
    Guard,
    GuardError,
    NoBodyFitsError,
    Recording,
    Values,
    current_recording,
    recording,
    resuming,
    unrecorded,
)
from opdock.ir.sizes.polynomial import Symbol, Turn
from opdock.ir.sizes.size import (
    Size,
    bounds,
    broadcast_size,
    from_expression,
    greatest,
    is_positive,
    least,
    quotient,
    same,
    size_of,
    symbol_of,
)
from opdock.ir.sizes.spans import Span, is_whole, length, sliced, span
from opdock.ir.sizes.substitution import Evaluation, learn, structure, symbols_in

__all__ = [
    "Evaluation",
    "Formulas",
    "Guard",
    "GuardError",
    "NoBodyFitsError",
    "Recording",
    "Size",
    "Span",
    "Symbol",
    "Turn",
    "Values",
    "bounds",
    "broadcast_size",
    "current_recording",
    "from_expression",
    "greatest",
    "is_positive",
    "is_whole",
    "learn",
    "least",
    "length",
    "quotient",
    "recording",
    "resuming",
    "same",
    "size_of",
    "sliced",
    "span",
    "structure",
    "symbol_of",
    "symbols_in",
    "unrecorded",
]
