"""The standard `dataclass`, made quick to define, and a `cached_property` with no lock.

The standard decorator writes the source of six methods for each frozen class and compiles it. A
plain load defines over a hundred classes, and that would take a third of its time. Here the
standard one only collects the fields, so `fields` and `replace` work as usual. `__init__` is
compiled only if it is much used, and the other methods need no source.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from dataclasses import dataclass
    from dataclasses import replace as changed
    from functools import cached_property
else:

    class cached_property:  # noqa: N801
        """Before Python 3.12 the standard one has a lock, which a forked child may inherit held."""

        def __init__(self, compute):
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, kind):
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))

    def changed(record, /, **changes):
        """A quicker `replace`, for a class that keeps nothing but its fields, and checks none."""
        other = object.__new__(type(record))
        other.__dict__.update(record.__dict__, **changes)
        return other

    def dataclass(cls=None, /, *, frozen=False, eq=True, kw_only=False):
        def define(cls):
            cls.__doc__ = cls.__doc__ or cls.__name__  # or a signature would be worked out for it
            dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
            methods = {"__init__": _LateInit(cls), "__repr__": _show}
            if frozen:
                methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
            if eq:
                methods |= _comparing(cls, is_hashable=frozen)
            for name in methods.keys() - vars(cls).keys():
                setattr(cls, name, methods[name])
            return cls

        return define if cls is None else define(cls)


__all__ = ["cached_property", "changed", "dataclass"]

_MOST_MADE_SLOWLY = 20


class _Unset:
    def __repr__(self) -> str:
        return "<factory>"


class _LateInit:
    """Stands for a class's `__init__`, until enough instances are made to pay for compiling it."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._uses = 0

    def __get__(self, instance: object, kind: type) -> Any:
        self._uses += 1
        if isinstance(instance, self._owner) and self._uses <= _MOST_MADE_SLOWLY:
            return partial(self._fill, instance)
        init = self._owner.__init__ = _compiled_init(self._owner)
        return init.__get__(instance, kind)

    def _fill(self, instance: Any, /, *positional: object, **named: object) -> None:
        fields = dataclasses.fields(self._owner)
        given = dict(zip((x.name for x in fields if not x.kw_only), positional, strict=False))
        given |= named
        values = {x.name: given.get(x.name, x.default) for x in fields}
        is_complete = all(value is not MISSING for value in values.values())
        if is_complete and len(given.keys() & values) == len(positional) + len(named):
            vars(instance).update(values)
            if hasattr(self._owner, "__post_init__"):
                instance.__post_init__()
        else:  # a default must be made, or Python must say what is wrong with the arguments
            self._owner.__init__(instance, *positional, **named)


def _compiled_init(cls: Any) -> Any:
    fields = {x.name: x for x in dataclasses.fields(cls)}
    positional, keywords, body = ["self"], list[str](), ["__values = self.__dict__"]
    for name, field in fields.items():
        parameter, value = name, name
        if field.default is not MISSING:
            parameter = f"{name}=__fields[{name!r}].default"
        elif field.default_factory is not MISSING:
            parameter = f"{name}=__unset"
            value = f"__fields[{name!r}].default_factory() if {name} is __unset else {name}"
        (keywords if field.kw_only else positional).append(parameter)
        body.append(f"__values[{name!r}] = {value}")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = [*positional, "*", *keywords] if keywords else positional
    namespace: dict[str, Any] = {"__fields": fields, "__unset": _Unset()}
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", namespace)
    namespace["__init__"].__qualname__ = f"{cls.__qualname__}.__init__"
    return namespace["__init__"]


def _refuse_change(self: object, name: str, *value: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")


def _comparing(cls: Any, *, is_hashable: bool) -> dict[str, Callable[..., Any] | None]:
    key = attrgetter("__class__", *(x.name for x in dataclasses.fields(cls) if x.compare))

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _show(self: Any) -> str:
    shown = (f"{x.name}={getattr(self, x.name)!r}" for x in dataclasses.fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
