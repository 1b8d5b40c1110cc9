"""Lowering: each node of a source graph writes itself in the IR."""

from __future__ import annotations

from collections.abc import Sequence

from opdock.errors import BackendError, ModelError, located
from opdock.formats.builder import Builder, ValueNotKnownError
from opdock.formats.source import SourceGraph, SourceNode
from opdock.ir import Operand, as_list
from opdock.ops.checks import require


def lower_graph(
    source: SourceGraph, builder: Builder, inputs: Sequence[Operand], *, is_function: bool = False
) -> list[Operand]:
    """Write `source` on these inputs, and give its outputs.

    The nodes of a function's body take the name of the node that calls it, and others their own.
    """
    given, needed = len(inputs), len(source.inputs)
    require(given == needed, f"a subgraph is passed {given} tensor(s), and needs {needed}")
    if source.lowering is not None:
        written = source.lowering(builder, inputs)
        missing = [name for name in source.outputs if name not in written]
        require(not missing, f"a compiled file gives only its outputs, and not {missing}")
        return [written[name] for name in source.outputs]
    tensors = _Tensors(source, builder, is_function)
    for name, x in zip(source.inputs, inputs, strict=True):
        tensors.live[name] = tensors.as_declared(name, x)
    origin, index = builder.place
    for node, last_reads in source.needed_nodes:
        if not is_function:
            builder.begin(node.name, node.index)
        tensors.lower(node)
        for name in last_reads:  # or each constant that was folded on the way would stay
            del tensors.live[name]
    builder.begin(origin, index)
    return [tensors[name] for name in source.outputs]


class _Tensors:
    """The operand that each source tensor has become."""

    def __init__(self, source: SourceGraph, builder: Builder, is_function: bool) -> None:
        self.live: dict[str, Operand] = {}
        self._source = source
        self._builder = builder
        self._is_function = is_function
        self._written = {*source.inputs, *source.constants}

    def __getitem__(self, name: str) -> Operand:
        if name not in self.live:
            if name not in self._source.constants:
                raise ModelError(f"the tensor {name!r} is read before anything writes it")
            self.live[name] = self._builder.operand(self._source.constants[name])
        return self.live[name]

    def as_declared(self, name: str, x: Operand) -> Operand:
        """What crosses the border of a subgraph is quantized as the far side says."""
        if self._is_function:
            return x
        return self._builder.relabelled(x, self._source.quantization.get(name))

    def lower(self, node: SourceNode) -> None:
        try:
            inputs = [None if name is None else self[name] for name in node.inputs]
            self._define(node, as_list(node.lowering(self._builder, inputs)))
        except ValueNotKnownError as unknown:
            unknown.place = str(node)
            raise
        except ModelError as error:
            raise located(f"in {node}" if node.subgraphs else node, error) from error.__cause__
        except BackendError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # A lowering takes the file at its word, and these are how a wrong word shows.
            raise ModelError(f"{node} is malformed: {error}") from error

    def _define(self, node: SourceNode, results: Sequence[Operand | None]) -> None:
        for position, name in enumerate(node.outputs):
            if name is None:
                continue
            result = results[position] if position < len(results) else None
            if result is None:
                raise ModelError(f"the operator has no output {position}")
            if name in self._written:
                raise ModelError(f"the tensor {name!r} is written twice")
            self._written.add(name)
            self.live[name] = self.as_declared(name, result) if node.subgraphs else result
