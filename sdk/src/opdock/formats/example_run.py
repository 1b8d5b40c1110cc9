"""The values that tensors have for the example inputs, computed when lowering must know one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock.formats.builder import ValueNotKnownError
from opdock.ir import Array, Graph, Layout, Node, Operand
from opdock.ir.sizes import Symbol, current_recording

RunGraph: TypeAlias = Callable[[Graph, Sequence[Array], dict[Symbol, int]], list[Array]]
"""Runs a graph at the given sizes, to which it adds those that its nodes define."""


class InputsNotKnownError(ValueNotKnownError):
    """The value follows from these inputs of a subgraph, which has no example."""

    def __init__(self, inputs: Sequence[Operand]) -> None:
        self.names = {x.name for x in inputs}


class ExampleRun:
    """Follows a list of nodes as it grows, and runs each part of it when that is first needed."""

    def __init__(
        self,
        nodes: Sequence[Node[Any]],
        layout: Layout,
        run_graph: RunGraph | None,
        input_value: Callable[[Operand], Array] | None,
    ) -> None:
        self._nodes = nodes
        self._layout = layout
        self._run_graph = run_graph
        self._input_value = input_value
        self._values: dict[str, Array] = {}
        self._writers: dict[str, int] = {}
        self._uses: Counter[str] = Counter()
        self._followed = 0
        self._branches = 0
        self.contrary: int | None = None
        """The number of a branch that is to go the other way, so that its graph can be compiled."""
        self.supposed: Mapping[str, int] = {}
        """To the same end, what some sizes are taken to be, whatever is read. By symbol's name."""

    def branch_on(self, condition: Operand) -> None:
        """Call before the value of a condition is asked for."""
        if self._branches == self.contrary:
            (value,) = self.values([condition])
            self._values[condition.name] = np.asarray(value == 0, value.dtype)
        self._branches += 1

    def values(self, wanted: Sequence[Operand]) -> list[Array]:
        if missing := [x for x in wanted if x.data is None and x.name not in self._values]:
            nodes, inputs = self._ancestors(missing)
            if inputs and self._input_value is None:
                raise InputsNotKnownError(inputs)
            for x in inputs:
                assert self._input_value is not None
                self._values[x.name] = self._input_value(x)
            if nodes:
                self._run(nodes, missing)
        return [self._values[x.name] if x.data is None else x.data for x in wanted]

    def forget(self) -> None:
        """Let go of every value. What has run stays packed."""
        self._values.clear()

    def results(self, node: Node[Any]) -> list[Array]:
        """Run a node that is not in the list yet. The sizes that it defines get their examples."""
        self.values(node.variable_inputs)
        return self._run([node], node.outputs)

    def _ancestors(self, wanted: Sequence[Operand]) -> tuple[list[Node[Any]], list[Operand]]:
        """The nodes that must run for `wanted`, and the graph's inputs that they need."""
        for position in range(self._followed, len(self._nodes)):
            node = self._nodes[position]
            self._writers |= {y.name: position for y in node.outputs}
            self._uses.update(x.name for x in node.variable_inputs)
        self._followed = len(self._nodes)

        positions: set[int] = set()
        inputs: dict[str, Operand] = {}
        pending = list(wanted)
        while pending:
            x = pending.pop()
            writer = self._writers.get(x.name)
            if x.name in self._values or writer in positions:
                continue
            if writer is None:
                inputs[x.name] = x
            else:
                positions.add(writer)
                pending += self._nodes[writer].variable_inputs
        return [self._nodes[position] for position in sorted(positions)], list(inputs.values())

    def _run(self, nodes: Sequence[Node[Any]], wanted: Sequence[Operand]) -> list[Array]:
        if self._run_graph is None:
            raise ValueNotKnownError
        written = {y.name: y for node in nodes for y in node.outputs}
        reads = [x for node in nodes for x in node.variable_inputs]
        inputs = tuple({x.name: x for x in reads if x.name not in written}.values())
        # What only these nodes have read is let go, and computed again if it is ever needed.
        # Random numbers would not be the same again, so what has no input stays.
        own_uses = Counter(x.name for x in reads)
        kept = {y.name: y for y in wanted if y.name in written}
        kept |= {name: y for name, y in written.items() if self._uses[name] > own_uses[name]}
        kept |= {y.name: y for node in nodes if not node.variable_inputs for y in node.outputs}

        graph = Graph(inputs, tuple(nodes), tuple(kept.values()), self._layout)
        sizes = dict(current_recording().examples)
        arrays = self._run_graph(graph, [self._values[x.name] for x in inputs], sizes)
        current_recording().define(sizes)
        self._values |= dict(zip(kept, arrays, strict=True))
        return [self._values[y.name] for y in wanted]
