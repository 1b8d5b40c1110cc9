"""How a manifest connects its models: `pkg-inputs`, `pkg-outputs` and `model-connect`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from opdock.errors import ModelError, UnsupportedError
from opdock.ops.checks import require
from opdock.records import dataclass

CONNECTION_KEYS = ("pkg-inputs", "pkg-outputs", "model-connect")

_PORT = re.compile(r"\s*(\d{1,9})\s*:\s*(\d{1,9})\s*:\s*(\d{1,9})\s*", re.ASCII)


class Port(NamedTuple):
    """An input or an output, by the positions of its model and of itself."""

    model: int
    position: int

    def __str__(self) -> str:
        return f"{self.model}:0:{self.position}"


@dataclass(frozen=True)
class Connections:
    inputs: list[Port]
    outputs: list[Port]
    sources: dict[Port, Port]
    """For each input that is not the package's own, the output that feeds it."""


def read_connections(manifest: Mapping[str, Any], model_count: int) -> Connections:
    def port(text: object) -> Port:
        if not (isinstance(text, str) and (match := _PORT.fullmatch(text))):
            raise ModelError(f'{text!r} is not like "0:0:0", a model, a subgraph and a position')
        model, subgraph, position = map(int, match.groups())
        require(model < model_count, f"{text!r} names a model beyond the {model_count}")
        if subgraph:
            raise UnsupportedError(f"{text!r} is not of a model's first subgraph")
        return Port(model, position)

    inputs = list(map(port, _items(manifest, "pkg-inputs")))
    outputs = list(map(port, _items(manifest, "pkg-outputs")))
    require(outputs, '"pkg-outputs" lists nothing')
    edges = []
    for edge in _items(manifest, "model-connect"):
        require(isinstance(edge, dict), '"model-connect" must list objects with "from" and "to"')
        edges += [(port(target), port(edge.get("from"))) for target in _items(edge, "to")]
    fed = set()
    for target in (*inputs, *(target for target, _ in edges)):
        require(target not in fed, f"the input {target} is fed twice")
        fed.add(target)
    return Connections(inputs, outputs, dict(edges))


def _items(table: Mapping[str, Any], key: str) -> list[Any]:
    value = table.get(key) or []
    return value if isinstance(value, list) else [value]
