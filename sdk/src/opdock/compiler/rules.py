"""Placement rules, checked against the model that they are for."""

from typing import Any

from opdock.errors import ConfigError, unknown_name
from opdock.formats.source import SourceModel
from opdock.ir import Graph, Node, whole_name
from opdock.ops.catalog import OPERATORS
from opdock.settings import Rule, Settings


class Rules:
    def __init__(self, settings: Settings, model: SourceModel) -> None:
        self._by_op = settings.op_rules
        self._by_name: dict[str, Rule] = {}
        self._by_index: dict[int, Rule] = {}
        self._widened: dict[str, Rule] = {}
        if settings.model is not None and settings.model != model.fingerprint():
            raise ConfigError(
                f"the config is for another model: it has model = {settings.model!r}, "
                f"and this one is {model.fingerprint()!r}"
            )
        for op, rule in settings.op_rules.items():
            if op not in OPERATORS and op not in model.foreign_ops:
                known = [*OPERATORS, *model.foreign_ops]
                raise ConfigError(f"{rule.label}: {unknown_name('operator', op, known)}")
        if settings.node_rules:
            self._add_node_rules(settings, model)

    def _add_node_rules(self, settings: Settings, model: SourceModel) -> None:
        names = dict.fromkeys(node.name for graph in model.graphs() for node in graph.nodes)
        indices = {node.index for node in model.main.graph.nodes if node.index is not None}
        for key, rule in settings.node_rules.items():
            # An index wins over a name that is a number, so that every node can be addressed.
            if key.isdecimal() and int(key) in indices:
                self._by_index[int(key)] = rule
            elif key in names or _without_suffix(key) in names:
                self._by_name[key] = rule
            elif key.isdecimal():
                last = max(indices, default=0)
                raise ConfigError(f"{rule.label}: there is no node {key}; the last is {last}")
            else:
                raise ConfigError(f"{rule.label}: {unknown_name('node', key, names)}")

    def fit_to(self, *versions: Graph) -> None:
        """Let a rule for `conv#6` cover all of `conv`, if no version of a graph has such a node.

        How many nodes an operator becomes may change between releases, and stored rules must hold.
        """
        numbered = {name: stem for name in self._by_name if (stem := _without_suffix(name))}
        nodes = [node for graph in versions for node in graph.nodes] if numbered else []
        names, origins = {node.name for node in nodes}, {node.origin for node in nodes}
        for name, stem in numbered.items():
            if stem in origins and name not in names:
                self._widened[stem] = self._by_name[name]

    def find(self, node: Node[Any]) -> Rule | None:
        """The most specific rule for `node`. Any of the user's beats a package's."""
        if not self._by_op:
            return self.naming(node)
        plain_op = node.attrs.stands_for or node.op
        return _strongest(self.naming(node), self._by_op.get(node.op), self._by_op.get(plain_op))

    def naming(self, node: Node[Any]) -> Rule | None:
        """The same among the rules that give a name or an index."""
        if not (self._by_name or self._by_index):
            return None
        by_index = None if node.index is None else self._by_index.get(node.index)
        by_name = self._by_name.get(whole_name(node.name))
        return _strongest(
            by_name, self._by_name.get(node.origin), by_index, self._widened.get(node.origin)
        )


def _strongest(*rules: Rule | None) -> Rule | None:
    return max(filter(None, rules), key=lambda rule: rule.required, default=None)


def _without_suffix(name: str) -> str | None:
    """`conv` for `conv#1`, the second of the nodes that one operator of the file became."""
    stem, mark, number = name.rpartition("#")
    return stem if mark and number.isdecimal() else None
