"""What a backend that declares `open_sizes` needs to work with them."""

from opdock.ir.sizes import Formulas, Size, greatest, is_positive, least, length, same, size_of
from opdock.ops.control import NoBodyFitsError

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
