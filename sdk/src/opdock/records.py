"""The standard `dataclass`, made quick to define and to read, and a `cached_property` with no lock.

The standard decorator writes the source of six methods for each frozen class and compiles it. A
plain load defines some seventy classes, and that would take a third of its time. Here no method
needs any source, unless its class is `numerous`. The fields are standard ones, so `fields` and
`replace` work as usual.

Each record is given a whole new `__dict__`. The one that CPython makes on demand shares its keys
with other instances, and an attribute then takes five times as long to read.
"""

import dataclasses
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import MISSING, Field, FrozenInstanceError
from functools import cache
from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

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
        _assign(other, "__dict__", {**record.__dict__, **changes})
        return other

    def dataclass(cls=None, /, *, frozen=False, eq=True, kw_only=False):
        def define(cls):
            cls.__dataclass_params__ = _parameters(frozen)
            fields = cls.__dataclass_fields__ = _fields_of(cls, kw_only)
            cls.__match_args__ = tuple([x.name for x in fields.values() if not x.kw_only])
            methods = {"__init__": _initializer(cls, fields.values()), "__repr__": _show}
            if frozen:
                methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
            if eq:
                methods |= _comparing(fields.values(), is_hashable=frozen)
            for name in methods.keys() - vars(cls).keys():
                setattr(cls, name, methods[name])
            return cls

        return define if cls is None else define(cls)


__all__ = ["cached_property", "changed", "dataclass", "numerous"]

_Class = TypeVar("_Class", bound=type)

_assign = object.__setattr__


def numerous(cls: _Class) -> _Class:
    """For a record that is made for each node or tensor: its `__init__` is worth compiling.

    It is quickest if it is not frozen, since it then needs no `__dict__` at all.
    """
    init = vars(cls)["__init__"]
    code, names = init.__code__, init.__code__.co_varnames[1:]
    if vars(cls)["__dataclass_params__"].frozen:
        body = f"_assign(self, '__dict__', {{{', '.join([f'{x!r}: {x}' for x in names])}}})"
    else:
        body = "; ".join([f"self.{x} = {x}" for x in names])
    defined: dict[str, FunctionType] = {}
    exec(f"def __init__(self, {', '.join(names)}): {body}; finish and finish(self)", defined)
    init.__code__ = defined["__init__"].__code__.replace(
        co_argcount=code.co_argcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_qualname=code.co_qualname,
    )
    return cls


class _Unset:
    def __repr__(self) -> str:
        return "<factory>"


_UNSET = _Unset()


@dataclasses.dataclass(init=False, repr=False, eq=False)
class _Sample:
    """Has the marks by which the standard functions know a dataclass, and a field."""

    field: object


_MARK_OF_A_FIELD = dataclasses.fields(_Sample)[0]._field_type  # type: ignore[attr-defined]


@cache
def _parameters(frozen: bool) -> Any:
    parameters = copy(_Sample.__dataclass_params__)  # type: ignore[attr-defined]
    parameters.frozen = frozen
    return parameters


def _fields_of(cls: Any, kw_only: bool) -> dict[str, Any]:
    """An annotation that is no field must be `ClassVar[...]`, under that very name."""
    fields: dict[str, Any] = {}
    for base in reversed(cls.__mro__[1:]):
        fields |= vars(base).get("__dataclass_fields__", {})
    for name, annotation in cls.__annotations__.items():
        if _is_class_variable(annotation):
            continue
        field: Any = getattr(cls, name, MISSING)
        if not isinstance(field, Field):
            field = dataclasses.field(default=field)
        elif field.default is MISSING:
            delattr(cls, name)
        else:
            setattr(cls, name, field.default)
        if type(field.default).__hash__ is None:
            raise ValueError(f"the default of {name} is mutable; use default_factory")
        field.name, field.type = name, annotation
        field.kw_only = kw_only if field.kw_only is MISSING else field.kw_only
        field._field_type = _MARK_OF_A_FIELD
        fields[name] = field
    return fields


def _is_class_variable(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return annotation.startswith("ClassVar[")
    return getattr(annotation, "__origin__", None) is ClassVar


def _initializer(cls: Any, fields: Collection[Any]) -> FunctionType:
    """`_keep_arguments`, with a parameter for each field."""
    factories = {x.name: x.default_factory for x in fields if x.default_factory is not MISSING}
    defaults = {x.name: x.default for x in fields if x.default is not MISSING}
    defaults |= dict.fromkeys(factories, _UNSET)
    is_checked = hasattr(cls, "__post_init__")

    def finish(record: Any) -> None:
        for name in factories:
            if getattr(record, name) is _UNSET:
                _assign(record, name, factories[name]())
        if is_checked:
            record.__post_init__()

    positional = [x.name for x in fields if not x.kw_only]
    named = [x.name for x in fields if x.kw_only]
    code = _keep_arguments.__code__.replace(
        co_argcount=1 + len(positional),
        co_kwonlyargcount=len(named),
        co_nlocals=1 + len(fields),
        co_varnames=("self", *positional, *named),
        co_name="__init__",
        co_qualname=f"{cls.__qualname__}.__init__",
    )
    init = FunctionType(code, {"_assign": _assign, "finish": (factories or is_checked) and finish})
    optional = [name for name in positional if name in defaults]
    if optional != positional[len(positional) - len(optional) :]:
        raise TypeError(f"in {cls.__name__}, a field with no default follows one that has one")
    init.__defaults__ = tuple([defaults[name] for name in optional])
    init.__kwdefaults__ = {name: defaults[name] for name in named if name in defaults}
    return init


def _keep_arguments(self: object) -> None:
    _assign(self, "__dict__", locals().copy())
    del self.__dict__["self"]
    if finish:  # type: ignore[name-defined]  # noqa: F821
        finish(self)  # type: ignore[name-defined]  # noqa: F821


def _refuse_change(self: object, name: str, *value: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")


def _comparing(
    fields: Collection[Any], *, is_hashable: bool
) -> dict[str, Callable[..., Any] | None]:
    key = attrgetter("__class__", *(x.name for x in fields if x.compare))

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _show(self: Any) -> str:
    shown = (f"{x.name}={getattr(self, x.name)!r}" for x in dataclasses.fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
