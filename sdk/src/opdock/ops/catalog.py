"""The operators by name."""

from collections.abc import Iterator, Mapping

from opdock import ops
from opdock.ir import Operator

_OTHER_NAMES = ("Activation", "Custom", "Nonlinearity", "Permute", "pack_codes", "unpack_codes")
_NAMES = dict.fromkeys(name for name in ops.__all__ if name not in _OTHER_NAMES)


class _Catalog(Mapping[str, type[Operator]]):
    """Its keys are known without importing any operator."""

    def __getitem__(self, name: str) -> type[Operator]:
        if name not in _NAMES:
            raise KeyError(name)
        definition: type[Operator] = getattr(ops, name)
        return definition

    def __contains__(self, name: object) -> bool:
        return name in _NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


OPERATORS = _Catalog()
"""What a kernel or a placement rule can name, apart from custom operators."""
