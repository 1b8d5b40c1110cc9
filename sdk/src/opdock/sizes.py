"""What a backend that declares `open_sizes` needs to work with them."""

from opdock.ir.sizes import (
    Formulas,
    NoBodyFitsError,
    Size,
    greatest,
    is_positive,
    least,
    length,
    same,
    size_of,
)

__all__ = [
    "Formulas",
    "NoBodyFitsError",
    "Size",
    "greatest",
    "is_positive",
    "least",
    "length",
    "same",
    "size_of",
]
