"""What a model keeps between runs: variable tensors, and resource variables."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from opdock.formats.tflite.lowering.table import options_of
from opdock.formats.tflite.parsed import Operation, ParsedModel, Subgraph, Tensor
from opdock.ir import Limits, Operand, UniqueNames
from opdock.records import dataclass


@dataclass(eq=False)
class Variable:
    name: str
    tensor: Tensor | None = None
    """One that has the variable's type and shape, if the file shows any."""

    def first_value(self, limits: Limits) -> Operand:
        """Real zeros, which is what it holds until something is assigned."""
        declared = Operand("", (0,), np.dtype(np.float32))
        if self.tensor is not None:
            declared = self.tensor.declared()
        size = declared.result(tuple(filter(None, declared.shape))).nbytes
        limits.check("tensor_bytes", size, f"the size in bytes of the variable {self.name!r}")
        zero = declared.quantization.zero_points[0] if declared.quantization else 0
        data = np.broadcast_to(np.array(zero, declared.dtype), declared.shape)
        return replace(declared, data=data)


def resource_key(operation: Operation) -> Hashable:
    """What the VAR_HANDLE operators of one variable have in common."""
    options = options_of(operation, "VarHandleOptions")
    return options.container, options.shared_name


def find_variables(parsed: ParsedModel) -> dict[Hashable, Variable]:
    """Each variable, by its tensor or by its resource key."""
    names = UniqueNames()
    variables: dict[Hashable, Variable] = {}
    for subgraph in parsed.subgraphs:
        for index, tensor in enumerate(subgraph.tensors):
            if tensor.is_variable and index not in subgraph.inputs:
                variables[tensor] = Variable(names.claim(subgraph.names[index]), tensor)
        for operation in subgraph.operations:
            if operation.op == "VAR_HANDLE" and (key := resource_key(operation)) not in variables:
                name = options_of(operation, "VarHandleOptions").shared_name or "variable"
                variables[key] = Variable(names.claim(name))
    return variables


def sets_first_value(operation: Operation, subgraph: Subgraph) -> bool:
    """Whether this only widens the float16 zeros that a recurrent layer starts from."""
    if operation.op != "DEQUANTIZE" or len(operation.inputs) != 1 or len(operation.outputs) != 1:
        return False
    (source,), (target,) = operation.inputs, operation.outputs
    content = None if source is None else subgraph.tensors[source].content
    return subgraph.tensors[target].is_variable and content is not None and not content.any()
