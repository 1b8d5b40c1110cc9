"""A format's table of the functions that put down each operator."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.ir import Node

_Write = TypeVar("_Write")


class Writers(Generic[_Write]):
    def __init__(self, format_name: str) -> None:
        self._format_name = format_name
        self._by_operator: dict[str, _Write] = {}

    def of(self, *operators: str) -> Callable[[_Write], _Write]:
        def register(write: _Write) -> _Write:
            self._by_operator.update(dict.fromkeys(operators, write))
            return write

        return register

    def find(self, node: Node[Any]) -> _Write:
        if isinstance(node.attrs, ops.Custom) or node.op not in self._by_operator:
            raise self.lacking(node)
        return self._by_operator[node.op]

    def lacking(self, node: Node[Any], trait: str = "") -> UnsupportedError:
        """The error for a node that cannot be written, or not with this `trait`."""
        lack = f"{self._format_name} has no {node.op} {trait}".rstrip()
        return UnsupportedError(f"cannot export {node.origin!r}: {lack}")
