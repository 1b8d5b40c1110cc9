"""Which edits would go against the placement that the settings ask for.

A rewrite knows nothing of backends, so each edit is checked before it is made:

- An operator that a rule names, by name or by index, keeps a node.
- Work that a rule for its operator puts on a backend stays on that backend.
- Each new node has a backend, and one that computes has none less preferred than the old work had.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from opdock import ops
from opdock.compiler.backends import Backends
from opdock.compiler.parts import can_run
from opdock.compiler.rules import Rules
from opdock.formats.builder import BuildSetup
from opdock.ir import Graph, Layout, Node
from opdock.ir.sizes import unrecorded
from opdock.settings import Rule


class PlacementVeto:
    """A `Veto` for the rewrites of one graph. An edit that it lets pass is taken to be made."""

    def __init__(self, graph: Graph, backends: Backends, rules: Rules, setup: BuildSetup) -> None:
        self._backends = backends
        self._rules = rules
        self._setup = setup
        covered: dict[Rule, list[Node[Any]]] = defaultdict(list)
        for node in graph.nodes:
            if rule := rules.naming(node):
                covered[rule].append(node)
        self._remaining = {rule: _names_of_the_work(nodes) for rule, nodes in covered.items()}

    def __call__(self, removed: Sequence[Node[Any]], added: Sequence[Node[Any]]) -> bool:
        with unrecorded():  # the graph is right with the edit and without it
            return self._bars(removed, added)

    def shares_a_backend(self, nodes: Iterable[Node[Any]], layout: Layout) -> bool:
        """Whether all these nodes go to one backend, which keeps them in this layout."""
        with unrecorded():
            first, *others = {self._backend_of(node) for node in nodes}
        if others or first is None:
            return False
        return self._backends.by_id[first].plugin.layout in (layout, Layout.UNKNOWN)

    def _bars(self, removed: Sequence[Node[Any]], added: Sequence[Node[Any]]) -> bool:
        kept = {node.name for node in added}
        gone: dict[Rule, set[str]] = defaultdict(set)
        for node in removed:
            if rule := self._rules.naming(node):
                gone[rule] |= {node.name} - kept
            elif self._leaves_its_rule(node, added):
                return True
        if any(self._remaining[rule] <= names for rule, names in gone.items()):
            return True
        if any(self._is_placed_worse(node, removed) for node in added):
            return True
        for rule, names in gone.items():
            self._remaining[rule] -= names
        return False

    def _leaves_its_rule(self, old: Node[Any], added: Sequence[Node[Any]]) -> bool:
        rule = self._rules.find(old)
        if rule is None or isinstance(old.attrs, ops.Reshape):
            return False
        if any((new.name, new.op) == (old.name, old.op) for new in added):
            return False
        computing = [new for new in added if not new.attrs.moves_data]
        return any(self._backend_of(new) != rule.backend for new in computing)

    def _is_placed_worse(self, new: Node[Any], removed: Sequence[Node[Any]]) -> bool:
        rank = self._rank(new)
        if rank == 0 or (rank < math.inf and new.attrs.moves_data):
            return False
        work = [old for old in removed if not old.attrs.moves_data]
        return rank > max(map(self._rank, work or removed))

    def _backend_of(self, node: Node[Any]) -> str | None:
        rule = self._rules.find(node)
        candidates = [self._backends.by_id[rule.backend]] if rule else self._backends.preferred
        takers = (backend for backend in candidates if can_run(backend, node, self._setup))
        return next((backend.id for backend in takers), None)

    def _rank(self, node: Node[Any]) -> float:
        """0 for a node that runs where it is most wanted, and infinity if it runs nowhere."""
        backend_id = self._backend_of(node)
        if backend_id is None:
            return math.inf
        if self._rules.find(node):
            return 0
        return [backend.id for backend in self._backends.preferred].index(backend_id)


def _names_of_the_work(nodes: Sequence[Node[Any]]) -> set[str]:
    """Reshapes do not count as an operator's work, unless they are all of it."""
    names = {node.name for node in nodes if not isinstance(node.attrs, ops.Reshape)}
    return names or {node.name for node in nodes}
