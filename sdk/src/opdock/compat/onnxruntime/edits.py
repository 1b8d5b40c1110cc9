"""The options that change a model, made as changes to its file."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from opdock.compat.onnxruntime.errors import InvalidArgument
from opdock.compat.onnxruntime.values import OrtValue

_RANDOM_OPERATORS = {
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"),
    *("RandomUniform", "RandomUniformLike"),
}
_SEEDS = 1 << 24  # A node's seed is a float32, which holds this many whole numbers.


def replace_initializers(proto: Any, values: Mapping[str, OrtValue]) -> None:
    """Options may be shared by several models, so a name that this one lacks is no error."""
    from onnx import numpy_helper

    for tensor in proto.graph.initializer:
        if tensor.name in values:
            new = numpy_helper.from_array(values[tensor.name].numpy(), tensor.name)
            if (new.data_type, list(new.dims)) != (tensor.data_type, list(tensor.dims)):
                raise InvalidArgument(f"the initializer {tensor.name!r} has another type or shape")
            tensor.ParseFromString(new.SerializeToString())


def remove_initializers(proto: Any, names: Collection[str]) -> None:
    """The inputs that they were defaults for must then be fed."""
    tensors = proto.graph.initializer
    for index in reversed(range(len(tensors))):
        if tensors[index].name in names:
            del tensors[index]


def seed_random_nodes(proto: Any, seed: int) -> None:
    """Each that has no seed gets one of its own, so that no two draw the same numbers."""
    nodes = [node for body in (proto.graph, *proto.functions) for node in _nodes(body)]
    for index, node in enumerate(nodes):
        if node.op_type in _RANDOM_OPERATORS and all(x.name != "seed" for x in node.attribute):
            own = (seed * len(nodes) + index) % _SEEDS
            node.attribute.add(name="seed", type="FLOAT", f=own)


def _nodes(body: Any) -> Iterator[Any]:
    for node in body.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
