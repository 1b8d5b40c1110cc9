"""The standard `dataclass`, made quick to define.

The standard decorator writes the source of six methods for each frozen class and compiles it. A
plain load defines over a hundred classes, and that took a quarter of its time. Here all
classes share `__repr__`, `__eq__` and `__hash__`. `fields` and `replace` work as usual.
"""

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(cls=None, /, *, frozen=False, eq=True, **options):
        def define(cls):
            cls = dataclasses.dataclass(cls, frozen=frozen, repr=False, eq=False, **options)
            methods = {"__repr__": _show}
            if eq:
                methods |= _comparing(cls, is_hashable=frozen)
            for name in methods.keys() - vars(cls).keys():
                setattr(cls, name, methods[name])
            return cls

        return define if cls is None else define(cls)


__all__ = ["dataclass"]


def _comparing(cls: Any, *, is_hashable: bool) -> dict[str, Callable[..., Any] | None]:
    key = attrgetter("__class__", *(x.name for x in dataclasses.fields(cls) if x.compare))

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _show(self: Any) -> str:
    shown = (f"{x.name}={getattr(self, x.name)!r}" for x in dataclasses.fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
