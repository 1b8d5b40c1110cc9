"""Placement rules, checked against the model that they are for.

One operator of the file may become several nodes, named `conv`, `conv#1` and so on. A stored rule
may name one of those, and must hold though a later release lowers the operator to fewer. Its number
then goes wrong in one of two ways, and each has its remedy:

- It would name another of the nodes. The lowering prevents that with `Builder.skip_name` and
  `Builder.unnumbered`, or with `Builder.renumber` where the old nodes have no counterparts.
- It names none. The rule then covers the whole operator, through `with_aliases`.

The new nodes may also be ones that the rule's backend refuses. `binds` says where a rule then gives
way with a warning, and `exemptions.py` finds the operators that have met theirs already.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from typing import Any

from opdock.errors import ConfigError, ModelError, OpdockError, unknown_name
from opdock.formats.source import SourceModel
from opdock.ir import Graph, Node, whole_name
from opdock.ir.names import is_added, without_number
from opdock.ops.catalog import OPERATORS
from opdock.records import changed
from opdock.settings import Rule, Settings


class Rules:
    def __init__(self, settings: Settings, model: SourceModel) -> None:
        self._by_op = settings.op_rules
        self._by_name: dict[str, Rule] = {}
        self._by_index: dict[int, Rule] = {}
        self._for_one_node: set[Rule] = set()
        self.is_tuned = settings.model is not None
        self.names_nodes = bool(settings.node_rules)
        if settings.model is not None and settings.model != model.fingerprint():
            raise ConfigError(
                f"the config is for another model: it has model = {settings.model!r}, "
                f"and this one is {model.fingerprint()!r}"
            )
        for op, rule in settings.op_rules.items():
            if op not in OPERATORS and op not in model.foreign_ops:
                known = [*OPERATORS, *model.foreign_ops]
                raise _wrong(rule, unknown_name("operator", op, known))
        if settings.node_rules:
            self._add_node_rules(settings, model)
        self._numbered = {name: stem for name in self._by_name if (stem := without_number(name))}

    def _add_node_rules(self, settings: Settings, model: SourceModel) -> None:
        names = dict.fromkeys(node.name for graph in model.graphs() for node in graph.nodes)
        indices = {node.index for node in model.main.graph.nodes if node.index is not None}
        for key, rule in settings.node_rules.items():
            # An index wins over a name that is a number, so that every node can be addressed.
            if key.isdecimal() and int(key) in indices:
                self._by_index[int(key)] = rule
            elif key in names or without_number(key) in names:
                self._by_name[key] = rule
            elif key.isdecimal():
                last = max(indices, default=0)
                raise _wrong(rule, f"there is no node {key}; the last is {last}")
            else:
                raise _wrong(rule, unknown_name("node", key, names))
            if key in self._by_name and key not in names:
                self._for_one_node.add(rule)

    def binds(self, rule: Rule, node: Node[Any]) -> bool:
        """Whether it is an error if the rule's backend refuses `node`."""
        if self.is_tuned or rule in self._for_one_node or is_added(node.name):
            return False
        return rule.required and not (node.is_exempt and rule is self.naming(node))

    def with_aliases(self, graph: Graph, before_rewriting: Graph) -> Graph:
        """`graph`, where all of `conv` answers to a rule's `conv#6` if that is no node's name."""
        if not self._numbered:
            return graph
        names = {node.name for node in (*before_rewriting.nodes, *graph.nodes)}
        strays: dict[str, list[str]] = {}
        for name, stem in self._numbered.items():
            if name not in names:
                strays.setdefault(stem, []).append(name)
        aliases = {stem: self._joined(keys) for stem, keys in strays.items()}
        nodes = [changed(node, alias=aliases.get(node.origin, "")) for node in graph.nodes]
        for origin, node in {node.origin: node for node in nodes if node.alias}.items():
            stray, whole = self._by_name[node.alias], self._for_whole(node)
            if whole and whole.required and whole.backends != stray.backends:
                problem = f"{origin!r} has no node of that number, and {whole.label} wins"
                warnings.warn(f"{stray.label} cannot be met: {problem}", stacklevel=1)
        return changed(graph, nodes=tuple(nodes))

    def _joined(self, keys: Sequence[str]) -> str:
        """The key of a rule that tries the backends of these rules in turn."""
        if (key := " and ".join(keys)) not in self._by_name:
            rules = [self._by_name[one] for one in keys]
            first, *others = dict.fromkeys(name for rule in rules for name in rule.backends)
            label = " and ".join(rule.label for rule in rules)
            self._by_name[key] = Rule(first, label, rules[0].required, tuple(others))
            self._for_one_node.add(self._by_name[key])
        return key

    def on_parts(self, origin: str, ops: Collection[str]) -> bool:
        """For a lowering that would write one node where the rules may mean several."""
        return not self._by_op.keys().isdisjoint(ops) or origin in self._numbered.values()

    def on_any(self, origin: str, index: int | None, ops: Collection[str]) -> bool:
        """For a lowering that would write other operators than a rule's backend may have."""
        return origin in self._by_name or index in self._by_index or self.on_parts(origin, ops)

    def find(self, node: Node[Any]) -> Rule | None:
        """The most specific rule for `node`. Any of the user's beats a package's."""
        if not self._by_op:
            return self.naming(node)
        return _strongest(self.naming(node), self.for_operator(node))

    def for_operator(self, node: Node[Any]) -> Rule | None:
        """The same among the rules that give a kind of operator."""
        plain_op = node.attrs.stands_for or node.op
        return _strongest(self._by_op.get(node.op), self._by_op.get(plain_op))

    def naming(self, node: Node[Any]) -> Rule | None:
        """The same among the rules that give a name or an index."""
        if not self.names_nodes:
            return None
        named = self._by_name.get
        by_alias = named(node.alias) if node.alias else None
        return _strongest(named(whole_name(node.name)), self._for_whole(node), by_alias)

    def _for_whole(self, node: Node[Any]) -> Rule | None:
        """The rule for the whole of the operator that `node` came from."""
        by_index = None if node.index is None else self._by_index.get(node.index)
        return _strongest(self._by_name.get(node.origin), by_index)


def _wrong(rule: Rule, problem: str) -> OpdockError:
    """A package's rule is the fault of the model's file, and not of the user's config."""
    return (ConfigError if rule.required else ModelError)(f"{rule.label}: {problem}")


def _strongest(*rules: Rule | None) -> Rule | None:
    return max(filter(None, rules), key=lambda rule: rule.required, default=None)
