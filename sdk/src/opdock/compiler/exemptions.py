"""The nodes that a rule for their operator is met without.

Which nodes an operator becomes is opdock's own choice, and changes between releases. A stored rule
must hold all the same. So it binds a backend to take some of the operator's work, and the nodes
that the backend refuses then go to the others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.parts import Parts, PartWriter
from opdock.compiler.rules import Rules
from opdock.formats.builder import BuildSetup
from opdock.ir import Graph, Node
from opdock.ir.sizes import unrecorded
from opdock.records import changed


def with_exemptions(graph: Graph, rules: Rules, backends: Backends, setup: BuildSetup) -> Graph:
    operators: dict[tuple[str, Hashable], list[Node[Any]]] = defaultdict(list)
    for node in graph.nodes:
        if (rule := rules.naming(node)) and rule.required and not node.attrs.subgraphs:
            operators[rule.backend, (node.origin, node.index)].append(node)
    exempt: set[Node[Any]] = set()
    with unrecorded():  # it is placement that decides, and takes the guards
        for (backend_id, _), nodes in operators.items():
            exempt |= _left_over(backends.by_id[backend_id], nodes, setup)
    marked = (changed(node, is_exempt=True) if node in exempt else node for node in graph.nodes)
    return changed(graph, nodes=tuple(marked))


def _left_over(backend: ActiveBackend, nodes: list[Node[Any]], setup: BuildSetup) -> set[Node[Any]]:
    """Those of an operator's nodes that `backend` refuses, if it takes some of the work."""
    if len(nodes) == 1:
        return set()
    refused = {node for node in nodes if not _takes_some_of(backend, node, setup)}
    return set() if refused.issuperset(Parts(tuple(nodes), ()).work) else refused


def _takes_some_of(backend: ActiveBackend, node: Node[Any], setup: BuildSetup) -> bool:
    writer = PartWriter.around(node, setup)
    is_refused = writer.refusal(backend, node) is not None
    return not is_refused or isinstance(writer.first_wanted(backend, node), Parts)
