"""Constants derived from other constants, computed once however many plans use them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Self
from weakref import WeakValueDictionary, ref

import numpy as np

from opdock.ir.dtypes import Array
from opdock.ir.operand import Operand
from opdock.mapped import address_of, copy_of, mapped_copies, owns_mapping, release
from opdock.records import changed

_LARGEST_COMPARED_BY_VALUE = 4096
_LONGEST_VECTOR_COMPARED_BY_VALUE = 1 << 20
_SMALLEST_MOVED = 1 << 15


class ArrayIdentity(tuple[Hashable, ...]):
    """A dictionary key for an array that never changes.

    Small arrays, and vectors with a value for each channel, are rebuilt for each plan, so they
    compare by value. A derived one compares by how it was derived, so that a key does not keep it
    alive. Any other compares by the memory that it views, which this key keeps alive.
    """

    _array: Array

    def __new__(cls, array: Array) -> Self:
        kind = array.shape, array.dtype
        if array.nbytes > _LARGEST_COMPARED_BY_VALUE:
            owner = _owner_of(array)
            if entry := _derivations.get(id(owner)):
                offset = address_of(array) - address_of(owner)
                return tuple.__new__(cls, (entry[0], offset, array.strides, kind))
            if array.size not in array.shape or array.nbytes > _LONGEST_VECTOR_COMPARED_BY_VALUE:
                key = tuple.__new__(cls, (address_of(array), array.strides, kind))
                key._array = array
                return key
        return tuple.__new__(cls, (array.tobytes(), kind))


class _Derivation:
    """One recipe on given sources. It lasts while its result, or one made of that, does."""

    __slots__ = ("__weakref__", "result")

    def __init__(self) -> None:
        self.result: Callable[[], Array | None] = lambda: None

    def give(self, result: Array) -> None:
        self.result = ref(result, partial(_derivations.pop, id(result)))
        _derivations[id(result)] = self, self.result


_derivations: dict[int, tuple[_Derivation, object]] = {}
"""By the `id` of each derived array that is alive, with the reference that removes the entry."""


def _owner_of(array: Array) -> Array:
    return array.base if isinstance(array.base, np.ndarray) else array


def moved_to_a_mapping(operands: Iterable[Operand]) -> dict[Operand, Operand]:
    """If much has been derived for these constants, the same ones in a mapped copy.

    A graph holds its constants for as long as it lasts, since another shape may need them packed
    another way. In a mapping, as a large file's own weights are, they take no memory meanwhile.
    """
    if not _derivations:
        return {}
    derived = {
        x: owner
        for x in operands
        if x.data is not None and x.data.nbytes >= _SMALLEST_MOVED
        if id(owner := _owner_of(x.data)) in _derivations and owner.flags.owndata
    }
    owners = {id(owner): owner for owner in derived.values()}
    copies = dict(zip(owners, mapped_copies([*owners.values()]), strict=False))
    for key, copy in copies.items():
        _derivations[key][0].give(copy)

    def moved(x: Operand, owner: Array) -> Operand:
        assert x.data is not None
        offset = address_of(x.data) - address_of(owner)
        data: Array = np.ndarray(
            x.data.shape, x.data.dtype, copies[id(owner)], offset, x.data.strides
        )
        return changed(x, data=data)

    return {x: moved(x, owner) for x, owner in derived.items()} if copies else {}


def as_float32(array: Array) -> Array:
    return array.astype(np.float32, order="C")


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
            derivation.give(result)
        return result

    def contiguous(self, array: Array, *, is_kept: bool = True) -> Array:
        """`array` in C order and aligned, as kernels expect it. Only a kept copy is shared."""
        if array.flags.c_contiguous and array.flags.aligned:
            return array
        if is_kept and array.nbytes > _LARGEST_COMPARED_BY_VALUE:  # a small one is copied sooner
            return self.derive("contiguous", copy_of, array)
        copy = copy_of(array)
        copy.setflags(write=False)
        return copy

    def in_order(self, operand: Operand, *, is_kept: bool = True) -> Operand:
        """`operand`, with contiguous data if it is a constant."""
        if operand.data is None:
            return operand
        data = self.contiguous(operand.data, is_kept=is_kept)
        return operand if data is operand.data else changed(operand, data=data)
