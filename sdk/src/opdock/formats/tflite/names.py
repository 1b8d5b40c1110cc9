"""The names of one source graph. Each is written once, so a variable has one for each value."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field

from opdock.formats.tflite.constants import ConstantReader
from opdock.formats.tflite.parsed import Subgraph
from opdock.formats.tflite.variables import Variable
from opdock.ir import Operand, Quantization, UniqueNames
from opdock.ops.checks import require
from opdock.records import dataclass


@dataclass
class Scope:
    """One call of a subgraph."""

    subgraph: Subgraph
    reserved: Sequence[str]
    """The name that each tensor gets when it is first written."""
    names: dict[int, str] = field(default_factory=dict)


class Names:
    def __init__(self, variables: Mapping[Hashable, Variable], reader: ConstantReader) -> None:
        self._variables = variables
        self._reader = reader
        self._unique = UniqueNames()
        self.constants: dict[str, Operand] = {}
        self.quantization: dict[str, Quantization] = {}
        self.state: dict[Variable, str] = {}
        """The name of each variable's latest value."""

    def scope(self, subgraph: Subgraph) -> Scope:
        return Scope(subgraph, self._unique.claim_all(subgraph.names))

    def read(self, scope: Scope, index: int) -> str:
        tensor = scope.subgraph.tensors[index]
        if variable := self._variables.get(tensor):
            return self.state[variable]
        if index not in scope.names:
            is_constant = tensor.content is not None or 0 in tensor.shape or tensor.sparsity
            require(is_constant, "the tensor {!r} is read before anything writes it", tensor.name)
            name = scope.names[index] = scope.reserved[index]
            self.constants[name] = self._reader.operand(tensor, scope.subgraph).renamed(name)
        return scope.names[index]

    def write(self, scope: Scope, index: int) -> str:
        tensor = scope.subgraph.tensors[index]
        if variable := self._variables.get(tensor):
            return self._advance(variable)
        require(index not in scope.names, "the tensor {!r} is written twice", tensor.name)
        scope.names[index] = scope.reserved[index]
        return scope.names[index]

    def mutate(self, scope: Scope, index: int | None, node: str) -> str:
        """The name for the new value of an input that a node changes in place."""
        variable = index is not None and self._variables.get(scope.subgraph.tensors[index])
        return self._advance(variable) if variable else self._unique.claim(f"{node}:state")

    def new_state(self) -> list[str]:
        """Give each variable a new name, for a value that arrives from outside this graph."""
        for variable in self._variables.values():
            name = self._advance(variable)
            if variable.tensor is not None and variable.tensor.quantization is not None:
                self.quantization[name] = variable.tensor.quantization
        return list(self.state.values())

    def note_quantization(self, scope: Scope, indices: Sequence[int]) -> None:
        """For tensors that arrive from outside this graph."""
        for index in indices:
            if (quantization := scope.subgraph.tensors[index].quantization) is not None:
                self.quantization[self.read(scope, index)] = quantization

    def _advance(self, variable: Variable) -> str:
        self.state[variable] = self._unique.claim(variable.name)
        return self.state[variable]
