"""Constants derived from other constants, computed once however many plans use them."""

from collections.abc import Callable, Hashable
from functools import partial
from weakref import WeakValueDictionary, ref

import numpy as np

from opdock.ir.dtypes import Array
from opdock.ir.operand import Operand
from opdock.mapped import address_of, copy_of, owns_mapping, release
from opdock.records import changed

_LARGEST_COMPARED_BY_VALUE = 4096


class ArrayIdentity:
    """A dictionary key for an array that never changes.

    Small arrays are rebuilt for each plan, so they compare by value. A derived one compares by how
    it was derived, so that a key does not keep it alive. Any other compares by the memory that it
    views, which this key keeps alive.
    """

    __slots__ = ("_array", "_key")

    def __init__(self, array: Array) -> None:
        content: Hashable
        owner = array.base if isinstance(array.base, np.ndarray) else array
        if array.nbytes <= _LARGEST_COMPARED_BY_VALUE:
            content = array.tobytes()
        elif derivation := _derivations.get(id(owner)):
            content = (derivation, address_of(array) - address_of(owner), array.strides)
        else:
            content, self._array = (address_of(array), array.strides), array
        self._key = (content, array.shape, array.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayIdentity) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class _Derivation:
    """One recipe on given sources. It lasts while its result, or one made of that, does."""

    __slots__ = ("__weakref__", "result")

    def __init__(self) -> None:
        self.result: Callable[[], Array | None] = lambda: None


_derivations: dict[int, _Derivation] = {}
"""By the `id` of each derived array that is alive."""


class Constants:
    """One model's derived constants. An array lasts while some plan holds it."""

    def __init__(self) -> None:
        self._by_recipe: WeakValueDictionary[Hashable, _Derivation] = WeakValueDictionary()

    def derive(self, recipe: Hashable, compute: Callable[..., Array], *sources: Array) -> Array:
        """`compute(*sources)`, or the array that the same recipe gave for the same sources."""
        key = (recipe, *map(ArrayIdentity, sources))
        derivation = self._by_recipe.setdefault(key, _Derivation())
        result = derivation.result()
        if result is None:
            # Views keep only the memory's owner alive, so that is what the result must be.
            result = np.asarray(compute(*sources))
            is_owner = result.flags.owndata and result.flags.c_contiguous and result.flags.aligned
            if not is_owner and not owns_mapping(result):
                result = result.copy()
            if any(result is source for source in sources):
                return result
            result.flags.writeable = False
            for source in sources:
                release(source)
            _derivations[id(result)] = derivation
            derivation.result = ref(result, partial(_derivations.pop, id(result)))
        return result

    def contiguous(self, array: Array) -> Array:
        """`array` in C order and aligned, as kernels expect it."""
        if array.flags.c_contiguous and array.flags.aligned:
            return array
        return self.derive("contiguous", copy_of, array)

    def in_order(self, operand: Operand) -> Operand:
        """`operand`, with contiguous data if it is a constant."""
        if operand.data is None or (data := self.contiguous(operand.data)) is operand.data:
            return operand
        return changed(operand, data=data)
