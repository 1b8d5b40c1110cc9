"""Lowering a stored graph: its nodes go through the builder again, which checks each as ever.

So nothing in a file is trusted. A stored guard is decided anew on the sizes of the run, and thereby
becomes a guard of the plan. A stored branch or loop is lowered as one of any other format is, with
subgraphs that replay themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from opdock import ops
from opdock.errors import ModelError, UnsupportedError, located
from opdock.formats.builder import Builder, ValueNotKnownError
from opdock.formats.compiled import schema
from opdock.formats.compiled.decoder import Decoder
from opdock.formats.compiled.scope import Scope, UnfitError
from opdock.ir import Operand, node_label
from opdock.ir.sizes import current_recording, recording, unrecorded
from opdock.ops.catalog import OPERATORS
from opdock.ops.checks import require
from opdock.records import changed


def replay_first_fitting(
    variants: Sequence[schema.Graph],
    decoder: Decoder,
    scope: Scope,
    builder: Builder,
    inputs: Sequence[Operand],
) -> list[Operand]:
    """Raises `UnfitError` with the condition that fails in the first variant."""
    unmet = []  # not the errors, whose tracebacks would keep the model in a cycle
    for graph in variants:
        try:
            if len(variants) > 1:
                Replay(decoder, scope.inner(), builder).try_out(graph, inputs)
        except UnfitError as error:
            unmet.append(str(error))
        else:
            return Replay(decoder, scope.inner(), builder).graph(graph, inputs)
    raise UnfitError(unmet[0]) if unmet else ModelError("there is no graph")


class Replay:
    def __init__(self, decoder: Decoder, scope: Scope, builder: Builder) -> None:
        self.decode = decoder.with_sizes(scope.size)
        self.scope = scope
        self.builder = builder

    def graph(self, graph: schema.Graph, inputs: Sequence[Operand]) -> list[Operand]:
        self._enter(graph, inputs)
        variables = list(inputs)
        place = self.builder.place
        for node in graph.nodes:
            self.builder.begin(
                node.name if node.origin is None else node.origin, node.position, node.name
            )
            given = [None if x is None else self._operand(x, variables) for x in node.inputs]
            try:
                variables += self._node(node, given)
            except ValueNotKnownError as unknown:
                unknown.place = node_label(node.position, node.name, node.op)
                raise
            except UnfitError:
                raise
            except ModelError as error:
                label = node_label(node.position, node.name, node.op)
                raise located(label, error) from error.__cause__
            self.scope.check(node.guards)
        self.builder.begin(*place)
        return [self._operand(y, variables) for y in graph.outputs]

    def try_out(self, graph: schema.Graph, inputs: Sequence[Operand]) -> None:
        """Raise `UnfitError` if `graph` would, and leave no node and no guard."""
        late = [at for at, node in enumerate(graph.nodes) if _may_not_fit(node)]
        if not late:
            with unrecorded():
                return self._enter(graph, inputs)
        from opdock.formats.subgraph import Subgraph  # few graphs have late guards

        trial = Subgraph(self.builder, has_example=True)
        with recording(current_recording().examples):
            own = [trial.captured(position, x) for position, x in enumerate(inputs)]
            start = changed(graph, nodes=graph.nodes[: late[-1] + 1], outputs=())
            Replay(self.decode, self.scope, trial.builder).graph(start, own)
        return None

    def _enter(self, graph: schema.Graph, inputs: Sequence[Operand]) -> None:
        require(len(inputs) == len(graph.inputs), "a graph is given a wrong number of tensors")
        for port, x in zip(graph.inputs, inputs, strict=True):
            require(x.dtype == port.dtype, "a graph takes {}, and is given {}", port.dtype, x)
            if x.rank != len(port.shape):
                raise UnfitError(f"{x.name!r} has {len(port.shape)} axes")
            self.scope.learn(port.shape, x.shape)
        for port, x in zip(graph.inputs, inputs, strict=True):
            for axis, (entry, size) in enumerate(zip(port.shape, x.shape, strict=True)):
                if self.scope.size(entry) != size:
                    raise UnfitError(f"axis {axis} of {x.name!r} == {self.scope.shown(entry)}")
        self.scope.check(graph.guards)

    def _operand(self, x: schema.Reference, variables: Sequence[Operand]) -> Operand:
        if isinstance(x, int):
            require(0 <= x < len(variables), "the tensor {} is read before anything writes it", x)
            return variables[x]
        return self.builder.operand(
            Operand(x.name, x.data.shape, x.data.dtype, x.quantization, x.data)
        )

    def _node(self, node: schema.Node, inputs: list[Any]) -> Sequence[Operand]:
        if special := _SPECIAL.get(node.op):
            return special(self, node, inputs)
        if node.op not in OPERATORS:
            raise UnsupportedError("this opdock has no such operator; upgrade it")
        attrs = self.decode(OPERATORS[node.op], node.attrs)
        quantizations = () if attrs.moves_data else node.quantizations
        return self.builder.add_multiple(attrs, *inputs, quantizations=quantizations)

    def _values(self, node: schema.Node, inputs: list[Any]) -> Sequence[Operand]:
        from opdock.formats.compiled.values import replay_values  # few models have any

        return replay_values(node, inputs, self.decode, self.scope, self.builder)

    def _custom(self, node: schema.Node, inputs: list[Any]) -> Sequence[Operand]:
        def as_stored(inputs: Sequence[Any], options: Mapping[str, Any]) -> list[Operand]:
            return [
                Operand("", tuple(map(self.scope.size, y.shape)), y.dtype) for y in node.results
            ]

        stored = self.decode(schema.CustomAttrs, node.attrs)
        name, options, refusal = stored.name, self.decode.untyped(stored.options), stored.refusal
        require(isinstance(options, dict), "its options are not a map")
        require(name not in OPERATORS, "a custom operator cannot be called {}", name)
        rule = as_stored if refusal else self.builder.setup.custom_ops.get(name, as_stored)
        attrs = ops.Custom(name, options, stored.raw_options, rule, refusal)
        quantizations = [y.quantization for y in node.results]
        return self.builder.add_multiple(attrs, *inputs, quantizations=quantizations)

    def _control(self, node: schema.Node, inputs: list[Any]) -> Sequence[Operand]:
        from opdock.formats.compiled.control import replay_control  # few models have any

        subgraph = partial(replay_first_fitting, decoder=self.decode)
        return replay_control(node, inputs, self.decode, self.scope, self.builder, subgraph)


def _may_not_fit(node: schema.Node) -> bool:
    """A loop may lack a body for some turn, where another variant of its graph has one."""
    inner = (graph.guards or any(map(_may_not_fit, graph.nodes)) for graph in node.subgraphs)
    return bool(node.guards) or node.op == "Expect" or any(inner)


_SPECIAL: Mapping[str, Callable[[Replay, schema.Node, list[Any]], Sequence[Operand]]] = {
    "Sizes": Replay._values,
    "ReadSizes": Replay._values,
    "Expect": Replay._values,
    "Custom": Replay._custom,
    "If": Replay._control,
    "While": Replay._control,
}
