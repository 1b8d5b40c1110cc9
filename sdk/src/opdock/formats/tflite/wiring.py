"""From subgraphs to source graphs, in which each name is written once and state is passed along.

Every graph takes all of the model's variables after its inputs, and gives them back after its
outputs. A handle to a resource variable is followed here, so that none is needed at run time.
The handle to a hash table is a constant that holds it: a row of keys above a row of values.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from opdock.errors import ModelError, UnsupportedError, located
from opdock.formats.source import Lowering, SourceGraph, SourceNode
from opdock.formats.tflite.binding import Binder
from opdock.formats.tflite.constants import ConstantReader
from opdock.formats.tflite.lowering.table import options_of
from opdock.formats.tflite.names import Names, Scope
from opdock.formats.tflite.parsed import Operation, ParsedModel, Subgraph
from opdock.formats.tflite.strings import find_hash_tables, table_id
from opdock.formats.tflite.variables import Variable, find_variables, resource_key, sets_first_value
from opdock.ir import Limits, Operand, node_label
from opdock.ops.checks import require

Handles = tuple[Variable | None, ...]
Ports = tuple[int, ...]

_HANDLE = Operand("", (), np.dtype(np.int64), data=np.zeros((), np.int64))

WIRED = (
    *("IF", "WHILE", "CALL", "CALL_ONCE", "STABLEHLO_COMPOSITE"),
    *("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "HASHTABLE", "HASHTABLE_IMPORT"),
)
"""The operators that are handled here, and not by a lowering."""


class Wiring:
    """What the graphs of one file share."""

    def __init__(self, parsed: ParsedModel, limits: Limits) -> None:
        self.parsed = parsed
        self.limits = limits
        self.binder = Binder(parsed.subgraphs)
        self.constants = ConstantReader(limits)
        self.variables = find_variables(parsed)
        self.initializers: dict[int, None] = {}
        self._hash_tables = find_hash_tables(parsed)
        self._open: list[int] = []
        self._outermost: dict[tuple[int, Ports, Ports], SourceGraph] = {}
        self._table_operands: dict[int, Operand] = {}
        self._work = 0

    def outermost(self, index: int, inputs: Ports, outputs: Ports) -> SourceGraph:
        """The subgraph between these tensors. Most signatures have the main graph's own."""
        if (key := (index, inputs, outputs)) not in self._outermost:
            with self.entering(index) as subgraph:
                graph = _Graph(self).whole(subgraph, inputs, outputs, (), is_outermost=True)
            self._outermost[key] = graph
        return self._outermost[key]

    def nested(self, index: int, handles: Handles) -> SourceGraph:
        """The subgraph of a branch or a loop."""
        with self.entering(index) as subgraph:
            inputs, outputs = subgraph.inputs, subgraph.outputs
            return _Graph(self).whole(subgraph, inputs, outputs, handles, is_outermost=False)

    def initial_state(self) -> SourceGraph:
        """Zeros, and then what CALL_ONCE assigns. It is known once the other graphs are wired."""
        return _Graph(self).initial_state()

    def hash_table(self, number: int) -> Operand:
        require(number in self._hash_tables, "nothing fills the hash table")
        if number not in self._table_operands:
            *tensors, subgraph = self._hash_tables[number]
            rows = np.array([self.constants.operand(x, subgraph).data for x in tensors]).reshape(
                2, -1
            )
            self._table_operands[number] = Operand("", rows.shape, rows.dtype, data=rows)
        return self._table_operands[number]

    @contextmanager
    def entering(self, index: int) -> Iterator[Subgraph]:
        require(0 <= index < len(self.parsed.subgraphs), f"there is no subgraph {index}")
        require(index not in self._open, f"subgraph {index} calls itself")
        self.limits.check("nesting", len(self._open), "the depth of subgraphs")
        subgraph = self.parsed.subgraphs[index]
        # A subgraph is wired once for each call, so a small file could ask for any amount.
        self._work += max(len(subgraph.operations), len(subgraph.tensors) // 4, 1)
        self._work += len(self.variables)
        self.limits.check("nodes", self._work, "the number of operators, with calls expanded,")
        self._open.append(index)
        yield subgraph
        self._open.pop()


class _Graph:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._names = Names(wiring.variables, wiring.constants)
        self._nodes: list[SourceNode] = []
        self._handles: dict[str | None, Variable | None] = {}

    def whole(
        self,
        subgraph: Subgraph,
        inputs: Sequence[int],
        outputs: Sequence[int],
        handles: Handles,
        is_outermost: bool,
    ) -> SourceGraph:
        scope = self._names.scope(subgraph)
        names = [self._names.write(scope, index) for index in inputs]
        self._handles.update(zip(names, handles, strict=False))
        self._names.note_quantization(scope, inputs)
        names += self._names.new_state()
        self._run(scope, is_outermost)
        return self._finish(names, [self._names.read(scope, index) for index in outputs])

    def initial_state(self) -> SourceGraph:
        self._names.new_state()
        for variable, name in self._names.state.items():
            self._names.constants[name] = variable.first_value(self._wiring.limits).renamed(name)
        for index in list(self._wiring.initializers):
            self._inline(index, [])
        return self._finish([], [])

    def _finish(self, inputs: list[str], outputs: list[str]) -> SourceGraph:
        names, nodes = self._names, tuple(self._nodes)
        results = (*outputs, *names.state.values())
        return SourceGraph(tuple(inputs), nodes, results, names.constants, names.quantization)

    def _run(self, scope: Scope, is_outermost: bool) -> None:
        for position, operation in enumerate(scope.subgraph.operations):
            if sets_first_value(operation, scope.subgraph):
                continue
            name = scope.reserved[operation.outputs[0]] if operation.outputs else operation.op
            try:
                self._wire(scope, operation, name, position if is_outermost else None)
            except ModelError as error:
                place = node_label(position, name, operation.op)
                raise located(place, error) from error.__cause__

    def _wire(self, scope: Scope, operation: Operation, name: str, index: int | None) -> None:
        shortcut, operation = self._wiring.binder.shortcut(operation, scope.subgraph)
        inputs = [None if i is None else self._names.read(scope, i) for i in operation.inputs]
        outputs = [self._names.write(scope, i) for i in operation.outputs]
        if operation.unknown and operation.op in WIRED:
            raise UnsupportedError(operation.unknown)
        lowering: Lowering | None
        if shortcut is not None:
            lowering = shortcut
        elif operation.is_custom or operation.op not in WIRED:
            lowering, mutated = self._wiring.binder.lowering(operation, scope.subgraph)
            outputs += [self._names.mutate(scope, operation.inputs[i], name) for i in mutated]
        elif operation.op in ("IF", "WHILE"):
            lowering = self._control(scope, operation, inputs, outputs)
            self._names.note_quantization(scope, operation.outputs)
            inputs += self._names.state.values()
            outputs += self._names.new_state()
        else:
            lowering = self._resolve(scope, operation, inputs, outputs)
        if lowering is not None:
            node = SourceNode(name, operation.op, tuple(inputs), tuple(outputs), lowering, index)
            self._nodes.append(node)

    def _control(
        self, scope: Scope, operation: Operation, inputs: list[str | None], outputs: list[str]
    ) -> Lowering:
        from opdock.formats.branch import Branch  # most models have none
        from opdock.formats.loop import Loop

        require(None not in inputs, "an input is absent")
        handles = tuple(map(self._handles.get, inputs))
        if operation.op == "IF":
            options = options_of(operation, "IfOptions")
            indices = options.then_subgraph_index, options.else_subgraph_index
            require(inputs, "the condition is absent")
            counts = len(inputs) - 1, len(outputs)
            if_true, if_false = (self._nested(index, handles[1:], *counts) for index in indices)
            return Branch(if_true, if_false)
        options = options_of(operation, "WhileOptions")
        require(len(inputs) == len(outputs), "the inputs and outputs differ in number")
        self._handles.update(zip(outputs, handles, strict=True))
        test = self._nested(options.cond_subgraph_index, handles, len(inputs), 1)
        if test.outputs[1:] != test.inputs[len(inputs) :] and _assigns(test):
            raise UnsupportedError("a loop's condition cannot assign to a variable")
        body = self._nested(options.body_subgraph_index, handles, len(inputs), len(outputs))
        test, carried = replace(test, outputs=test.outputs[:1]), enumerate(operation.outputs)
        if lists := tuple(at for at, i in carried if scope.subgraph.tensors[i].type == "VARIANT"):
            from opdock.formats.tflite.lowering.lists import LoopWithLists

            return LoopWithLists(test, body, lists=lists)
        return Loop(test, body)

    def _nested(self, index: int, handles: Handles, inputs: int, outputs: int) -> SourceGraph:
        graph = self._wiring.nested(index, handles)
        _check_ports(self._wiring.parsed.subgraphs[index], index, inputs, outputs)
        return graph

    def _resolve(
        self, scope: Scope, operation: Operation, inputs: list[str | None], outputs: list[str]
    ) -> Lowering | None:
        """Variables and calls only say which name is which. `inputs` become those to pass on."""
        op = operation.op
        if op == "VAR_HANDLE":
            require(len(outputs) == 1, "there must be one output")
            self._handles[outputs[0]] = self._wiring.variables[resource_key(operation)]
            self._names.constants[outputs[0]] = _HANDLE.renamed(outputs[0])
        elif op == "HASHTABLE":
            require(len(outputs) == 1, "there must be one output")
            table = self._wiring.hash_table(table_id(operation))
            self._names.constants[outputs[0]] = table.renamed(outputs[0])
        elif op == "ASSIGN_VARIABLE":
            require(len(inputs) == 2 and inputs[1] and not outputs, "it takes a handle and a value")
            self._names.state[self._variable(inputs[0])] = str(inputs[1])
        elif op == "READ_VARIABLE":
            require(len(inputs) == len(outputs) == 1, "it takes a handle and gives a value")
            variable = self._variable(inputs[0])
            variable.tensor = variable.tensor or scope.subgraph.tensors[operation.outputs[0]]
            inputs[:] = [self._names.state[variable]]
        elif op == "CALL_ONCE":
            options = options_of(operation, "CallOnceOptions")
            self._wiring.initializers[options.init_subgraph_index] = None
        elif op != "HASHTABLE_IMPORT":
            inputs[:] = self._inline(_callee(operation), inputs, len(outputs))
        if op in ("VAR_HANDLE", "ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE", "HASHTABLE_IMPORT"):
            return None
        return self._wiring.binder.passing_on(operation, scope.subgraph)

    def _variable(self, handle: str | None) -> Variable:
        variable = self._handles.get(handle)
        if variable is None:
            raise UnsupportedError("its handle cannot be traced to a VAR_HANDLE operator")
        return variable

    def _inline(self, index: int, inputs: Sequence[str | None], outputs: int = 0) -> list[str]:
        require(None not in inputs, "an input is absent")
        with self._wiring.entering(index) as subgraph:
            _check_ports(subgraph, index, len(inputs), outputs)
            scope = self._names.scope(subgraph)
            scope.names.update(zip(subgraph.inputs, map(str, inputs), strict=True))
            self._run(scope, is_outermost=False)
            return [self._names.read(scope, output) for output in subgraph.outputs]


def _assigns(graph: SourceGraph) -> bool:
    """Whether the variables' new names come from more than passing through nested graphs."""
    passed = {name for node in graph.nodes if node.subgraphs for name in node.outputs}
    return not passed.issuperset(set(graph.outputs[1:]) - set(graph.inputs))


def _callee(operation: Operation) -> Any:
    if operation.op == "CALL":
        return options_of(operation, "CallOptions").subgraph
    return options_of(operation, "StableHLOCompositeOptions").decomposition_subgraph_index


def _check_ports(subgraph: Subgraph, index: int, inputs: int, outputs: int) -> None:
    takes, gives = len(subgraph.inputs), len(subgraph.outputs)
    require(
        (takes, gives) == (inputs, outputs),
        f"subgraph {index} has {takes} input(s) and {gives} output(s), not {inputs} and {outputs}",
    )
