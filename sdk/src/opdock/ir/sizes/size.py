"""An open size, which takes the place of an integer."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from opdock.ir.sizes import functions, guards
from opdock.ir.sizes.bounds import lower_bound, upper_bound
from opdock.ir.sizes.polynomial import (
    Applied,
    Atom,
    Function,
    Polynomial,
    Symbol,
    constant,
    exact_quotient,
    minus,
    plus,
    remembered,
    times,
    variable,
)

# To a type checker a size is an int, so that one annotation serves fixed and open shapes. If it
# really were one, `range`, slices and NumPy would read it with no guard.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object

_Rule = Callable[[Polynomial, Polynomial], Any]
_DEEPEST_SHOWN = 3


def expression(size: int) -> Polynomial:
    return size.expression if isinstance(size, Size) else constant(operator.index(size))


@remembered
def from_expression(p: Polynomial) -> int:
    if p.is_constant:
        return p.offset
    size = Size()
    size.expression = p
    return size


def _method(rule: _Rule | None, plain: Callable[[Any, Any], Any], *, swap: bool = False) -> Any:
    """An operator that follows `rule` for integers, and fixes the size for any other number."""

    def method(self: Size, other: Any) -> Any:
        if rule is not None and isinstance(other, _INTEGERS):
            a, b = self.expression, constant(other) if type(other) is int else expression(other)
            result = rule(b, a) if swap else rule(a, b)
            return from_expression(result) if isinstance(result, Polynomial) else result
        if not isinstance(other, Size | int | float | complex | np.number | np.ndarray):
            return NotImplemented
        return plain(other, int(self)) if swap else plain(int(self), other)

    return method


def _both_ways(rule: _Rule | None, plain: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _method(rule, plain), _method(rule, plain, swap=True)


def _comparison(rule: _Rule, plain: Callable[[Any, Any], Any], *, swap: bool = False) -> Any:
    """A float that is a whole number, as a type's limit is, need not fix the size."""
    method = _method(rule, plain, swap=swap)
    return lambda self, x: method(self, int(x) if isinstance(x, float) and x.is_integer() else x)


def _remainder(a: Polynomial, b: Polynomial) -> Polynomial:
    return minus(a, functions.multiply(b, functions.floor_div(a, b)))


def _equals(a: Polynomial, b: Polynomial) -> bool:
    if not b.symbols:
        return guards.is_equal(a, b.offset)
    return a is b or guards.is_equal(minus(a, b), 0)


def _at_least(a: Polynomial, b: Polynomial) -> bool:
    if not b.symbols:
        return guards.is_at_least(a, b.offset)
    if not a.symbols:
        return not guards.is_at_least(b, a.offset + 1)
    return a is b or guards.is_at_least(minus(a, b), 0)


def _less(a: Polynomial, b: Polynomial) -> bool:
    return not _at_least(a, b)


class Size(_Integer):
    """`+ - * // %` give expressions. All else gives what the example does, and records a guard."""

    expression: Polynomial

    __add__, __radd__ = _both_ways(plus, operator.add)
    __sub__, __rsub__ = _both_ways(minus, operator.sub)
    __mul__, __rmul__ = _both_ways(functions.multiply, operator.mul)
    __floordiv__, __rfloordiv__ = _both_ways(functions.floor_div, operator.floordiv)
    __mod__, __rmod__ = _both_ways(_remainder, operator.mod)
    __truediv__, __rtruediv__ = _both_ways(None, operator.truediv)
    __pow__, __rpow__ = _both_ways(None, operator.pow)
    __and__, __rand__ = _both_ways(None, operator.and_)
    __or__, __ror__ = _both_ways(None, operator.or_)
    __lshift__, __rlshift__ = _both_ways(None, operator.lshift)
    __rshift__, __rrshift__ = _both_ways(None, operator.rshift)

    __eq__ = _method(_equals, operator.eq)
    __ne__ = _method(lambda a, b: not _equals(a, b), operator.ne)
    __ge__ = _comparison(_at_least, operator.ge)
    __le__ = _comparison(_at_least, operator.ge, swap=True)
    __lt__ = _comparison(_less, operator.lt)
    __gt__ = _comparison(_less, operator.lt, swap=True)

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __neg__(self) -> int:
        return from_expression(times(self.expression, constant(-1)))

    def __abs__(self) -> int:
        return greatest(self, -self)

    def __bool__(self) -> bool:
        return not guards.is_equal(self.expression, 0)

    def __index__(self) -> int:
        return guards.pin(self.expression)

    __int__ = __floor__ = __ceil__ = __round__ = __index__  # type: ignore[assignment]

    def __hash__(self) -> int:
        """That of its value, or a set would take it for absent with no guard."""
        return hash(int(self))

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(int(self), dtype)

    def __format__(self, specification: str) -> str:
        """Messages are about the example, while there is one."""
        value = guards.example_if_any(self.expression)
        return shown(self.expression) if value is None else format(value, specification)

    def __repr__(self) -> str:
        return format(self)


_INTEGERS: tuple[Any, ...] = (Size, int, np.integer)
_lesser, _greater = partial(functions.extreme, "min"), partial(functions.extreme, "max")


def size_of(symbol: Symbol) -> int:
    return from_expression(variable(symbol))


def least(*sizes: int) -> int:
    """`min`, with no guard."""
    return _applied("min", _lesser, sizes)


def greatest(*sizes: int) -> int:
    """`max`, with no guard."""
    return _applied("max", _greater, sizes)


def broadcast_size(*sizes: int) -> int:
    """What the sizes broadcast to, if each is that or 1. The caller checks that they are."""
    return _applied("broadcast", functions.broadcast, sizes)


def is_positive(size: int) -> int:
    """1 or 0, with no guard."""
    if isinstance(size, Size):
        return from_expression(functions.is_positive(size.expression))
    return int(size > 0)


def product(sizes: Sequence[int]) -> int:
    """`math.prod`, which is quick for a shape that has been multiplied before."""
    if Size not in map(type, sizes):
        return math.prod(sizes)
    return _product(*[size.expression if type(size) is Size else size for size in sizes])


@remembered
def _product(*factors: Polynomial | int) -> int:
    number = math.prod([x for x in factors if not isinstance(x, Polynomial)])
    expressions = [x for x in factors if isinstance(x, Polynomial)]
    whole = reduce(functions.multiply, expressions)
    return from_expression(times(whole, constant(operator.index(number))))


def _applied(function: Function, simplest: _Rule, sizes: Sequence[int]) -> int:
    if Size in map(type, sizes):
        return from_expression(reduce(simplest, map(expression, sizes)))
    return reduce(functions.VALUES[function], sizes)


def quotient(a: int, b: int) -> int | None:
    """`a / b`, if `a` is known to be a multiple of `b` at every shape. No guard."""
    exact = exact_quotient(expression(a), expression(b)) if expression(b).terms else None
    return None if exact is None else from_expression(exact)


def bounds(size: int) -> tuple[int, int]:
    """The least and the most that it can be, as far as is known."""
    if isinstance(size, Size):
        return lower_bound(size.expression), upper_bound(size.expression)
    return size, size


def same(a: object, b: object) -> bool:
    """Whether two sizes, or tuples of them, are known to be equal at every shape. No guard."""
    if a is b:
        return True
    if type(a) is int is type(b):
        return a == b
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if type(a) is Size or type(b) is Size:
        return getattr(a, "expression", a) is getattr(b, "expression", b)
    return a == b


def symbol_of(size: int) -> Symbol | None:
    """The symbol that a size is, with nothing around it."""
    atom = size.expression.atom if isinstance(size, Size) else None
    return atom if isinstance(atom, Symbol) else None


def shown(p: Polynomial, depth: int = 0) -> str:
    """As people write it. What nests deeply is left out."""
    text = ""
    for term, coefficient in sorted(p.terms.items(), key=lambda item: -len(item[0])):
        factors = [_shown_atom(atom, depth) for atom in term]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, str(abs(coefficient)))
        text += (" - " if coefficient < 0 else " + ") + "*".join(factors)
    return text.removeprefix(" + ").strip() or "0"


def _shown_atom(atom: Atom, depth: int) -> str:
    if not isinstance(atom, Applied):
        return repr(atom)
    if depth == _DEEPEST_SHOWN:
        return "…"
    return f"{atom.function}({', '.join(shown(p, depth + 1) for p in atom.arguments)})"
