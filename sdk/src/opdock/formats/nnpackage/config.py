"""A package's config.cfg, which speaks of onert's backends and operators on another machine."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from opdock.errors import unknown_name
from opdock.formats.source import Obstacle, SourceModel
from opdock.ops.catalog import OPERATORS
from opdock.ops.checks import require

# onert's `cpu` is optimized and takes every operator. Here, those are two backends.
_BACKENDS = {
    "cpu": ("neon", "cpu"),
    "acl_neon": ("neon",),
    "ruy": ("neon",),
    "xnnpack": ("neon",),
    "acl_cl": ("opencl",),
}

# Each of onert's operators that has another name here, or stands for several.
_FAMILIES = {
    "ArgMinMax": "ArgMax ArgMin",
    "BinaryArithmetic": "Add Sub Mul Div",
    "Comparison": "Equal NotEqual Less LessEqual Greater GreaterEqual",
    "ElementwiseActivation": "Relu Clip LeakyRelu Sigmoid Tanh Elu Gelu HardSwish",
    "ElementwiseBinary": "Maximum Minimum FloorDiv Mod And Or",
    "ElementwiseUnary": "Abs Cast Cos Dequantize Erf Exp Floor Log Neg Not Quantize Round Rsqrt "
    "Sin Sqrt",
    "LSTM": "Lstm",
    "PReLU": "PRelu",
    "Pool2D": "AveragePool2D MaxPool2D",
    "RNN": "Rnn",
    "Reduce": "Mean Sum ReduceProd ReduceMax ReduceMin",
    "TransposeConv": "TransposeConv2D",
}
# The others become several nodes here, and are found by the file's name for them.
_SPELLINGS = {"Reverse": "REVERSE_V2"}

_OP_PREFIX = "OP_BACKEND_"
_KEYS = ("BACKENDS", "NUM_THREADS", "OP_BACKEND_ALLOPS", "OP_BACKEND_MAP")


def parse_config(content: bytes, name: str) -> dict[str, str]:
    text = content.decode("utf-8-sig", errors="replace")
    require("\0" not in text, f"{name} is not UTF-8 text; save it in that encoding")
    keys = (*_KEYS, *(_OP_PREFIX + op for op in (*OPERATORS, *_FAMILIES)))
    spellings = {key.casefold(): key for key in keys}
    entries = {}
    for number, line in enumerate(text.splitlines(), start=1):
        key, equals, value = (part.strip() for part in line.partition("#")[0].partition("="))
        if key and equals:
            entries[spellings.get(key.casefold(), key)] = value.strip("\"'“”").strip()
        elif key or equals:
            _warn(f"line {number} of {name} is not key=value: {line.strip()!r}")
    return entries


def settings_table(
    entries: Mapping[str, str], model: SourceModel, obstacle: Obstacle
) -> dict[str, Any]:
    """What applies here, in the form of a config file. Each of the rest gives a warning."""
    translation = _Translation(model, obstacle)
    # From the widest rule to the narrowest, so that the narrower replaces it.
    for key in sorted(entries, key=_narrowness):
        if entries[key]:
            translation.add(key, entries[key])
    return translation.table


def _narrowness(key: str) -> int:
    """All operators, a family, one operator, single nodes."""
    target = key.removeprefix(_OP_PREFIX)
    return 1 if target in _FAMILIES else {"ALLOPS": 0, "MAP": 3}.get(target, 2)


def _warn(problem: str) -> None:
    warnings.warn(f"ignored in the package's config: {problem}", stacklevel=1)


def _items(value: str) -> list[str]:
    return [item.strip() for item in re.split("[;,]", value) if item.strip()]


class _Translation:
    def __init__(self, model: SourceModel, obstacle: Obstacle) -> None:
        self._model = model
        self._obstacle = obstacle
        self._indices = {str(x.index) for x in model.main.graph.nodes if x.index is not None}
        self._ops: dict[str, list[str]] = {}
        self._nodes: dict[str, list[str]] = {}
        self.table: dict[str, Any] = {"placement": {"ops": self._ops, "nodes": self._nodes}}

    def add(self, key: str, value: str) -> None:
        if key == "BACKENDS":
            if backends := [x for name in _items(value) for x in self._backends(key, name)]:
                self.table["backends"] = list(dict.fromkeys(backends))
        elif key == "NUM_THREADS":
            self._add_threads(value)
        elif key == "OP_BACKEND_MAP":
            for item in _items(value):
                self._add_node_rule(item)
        elif not key.startswith(_OP_PREFIX):
            _warn(unknown_name("key", key, _KEYS))
        elif backends := self._backends(key, value):
            self._add_operator_rule(key.removeprefix(_OP_PREFIX), backends)

    def _backends(self, key: str, name: str) -> list[str]:
        """Those of the backends that onert's `name` stands for that can be used here."""
        meant = _BACKENDS.get(name, (name,))
        usable = [backend for backend in meant if not self._obstacle(backend)]
        if not usable:
            _warn(f"{key} names {name!r}, but {self._obstacle(meant[-1])}")
        return usable

    def _add_threads(self, value: str) -> None:
        if re.fullmatch("[1-9][0-9]{0,2}", value):
            self.table["threads"] = int(value)
        elif value != "-1":  # onert's way to ask for the default
            _warn(f"NUM_THREADS is {value!r}, not a number from 1 to 999")

    def _add_node_rule(self, item: str) -> None:
        index, _, name = (part.strip() for part in item.partition("="))
        if index not in self._indices:
            _warn(f"OP_BACKEND_MAP has {item!r}, but the model has no node {index!r}")
        elif backends := self._backends("OP_BACKEND_MAP", name):
            self._nodes[index] = backends

    def _add_operator_rule(self, op: str, backends: list[str]) -> None:
        if op == "ALLOPS":
            self._ops.update(dict.fromkeys(OPERATORS, backends))
        elif op in _FAMILIES or op in OPERATORS:
            self._ops.update(dict.fromkeys(_FAMILIES.get(op, op).split(), backends))
        else:
            self._add_rule_by_file_name(op, backends)

    def _add_rule_by_file_name(self, op: str, backends: list[str]) -> None:
        def plain(name: str) -> str:
            return name.replace("_", "").casefold()

        wanted = plain(_SPELLINGS.get(op, op))
        nodes = [x for graph in self._model.graphs() for x in graph.nodes if plain(x.op) == wanted]
        for node in nodes:
            self._nodes[node.name if node.index is None else str(node.index)] = backends
        if not nodes:
            known = [*OPERATORS, *_FAMILIES]
            _warn(f"{_OP_PREFIX}{op} matches no node: {unknown_name('operator', op, known)}")
