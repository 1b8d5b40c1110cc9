"""An ONNX file in the making. Its tensors are known by their names."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from opdock.ir import Array, ArrayIdentity, Graph, Operand, UniqueNames

_OPSET = 20

Tensor: TypeAlias = Operand | Array | str | None
"""A node's input: an operand of the graph, a new constant, a name in the file, or nothing."""


class OnnxFile:
    def __init__(self, graph: Graph, output_names: Sequence[str]) -> None:
        self._graph = graph
        self._output_names = output_names
        self._names = {x.name: x.name for x in graph.inputs}
        self._unique = UniqueNames([*self._names, *output_names])
        self._nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self._constants: dict[Hashable, TensorProto] = {}
        self.opset = _OPSET
        """A writer raises it for a node that needs a later one."""
        self.label = "node"
        """What the tensors that are added next are named after."""

    def add(self, op: str, *inputs: Tensor, **attributes: Any) -> str:
        """Add a node with one output."""
        return self.add_multiple(op, 1, *inputs, **attributes)[0]

    def add_multiple(self, op: str, count: int, *inputs: Tensor, **attributes: Any) -> list[str]:
        names = [self._name(x) for x in inputs]
        while names and not names[-1]:
            names.pop()
        outputs = [self._unique.claim(self.label) for _ in range(count)]
        self._nodes.append((op, names, outputs, attributes))
        return outputs

    def define(self, operand: Operand, name: str) -> None:
        self._names[operand.name] = name

    def content(self) -> bytes:
        outputs = list(zip(self._graph.outputs, self._output_names, strict=True))
        renamed = {self._names[y.name]: name for y, name in outputs}

        def final(names: Sequence[str]) -> list[str]:
            return [renamed.get(name, name) for name in names]

        graph = helper.make_graph(
            [
                helper.make_node(op, final(inputs), final(results), results[0], **attributes)
                for op, inputs, results, attributes in self._nodes
            ],
            "partition",
            [_described(x, x.name) for x in self._graph.inputs],
            [_described(y, name) for y, name in outputs],
            list(self._constants.values()),
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="opdock")
        return bytes(model.SerializeToString())

    def _name(self, x: Tensor) -> str:
        if x is None or isinstance(x, str):
            return x or ""
        if isinstance(x, Operand) and x.data is None:
            return self._names[x.name]
        array = np.asarray(x.data if isinstance(x, Operand) else x)
        key = ArrayIdentity(array)
        if key not in self._constants:
            name = self._unique.claim(x.name if isinstance(x, Operand) else self.label)
            self._constants[key] = numpy_helper.from_array(array, name)
        return self._constants[key].name


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def _described(operand: Operand, name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(operand.dtype), operand.shape)
