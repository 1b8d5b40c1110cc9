"""A model that has strings or maps, as a graph of numbers and its `Edges`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opdock.errors import UnsupportedError, locating
from opdock.formats.edges import CODE, Columns, Edges
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.encoders import one_list
from opdock.formats.onnx.messages import ValueInfoProto
from opdock.formats.onnx.strings import StringCoder
from opdock.formats.onnx.tensors import STRING, text, value_type
from opdock.ir import DType, Limits, TensorSpec
from opdock.ops.checks import require

_CAST_TYPES: dict[str, DType] = {
    "TO_FLOAT": np.dtype(np.float32),
    "TO_INT64": CODE,
    "TO_STRING": STRING,
}


class _MapInput(NamedTuple):
    spec: TensorSpec
    columns: Columns
    reader: Call


def in_numbers(body: Body, inputs: Sequence[ValueInfoProto], limits: Limits) -> tuple[Body, Edges]:
    """The result declares the tensors that stand for maps, too."""
    maps = {
        text(info.name): _map_input(body, info, limits)
        for info in inputs
        if info.type.HasField("map_type")
    }
    # The host makes the row, which leaves nothing for its reader to do.
    readers = {
        x.reader: x.reader.helper(_pass_on, [name], x.reader.outputs) for name, x in maps.items()
    }
    declared = {**body.declared, **{name: x.spec for name, x in maps.items()}}
    string_inputs = [x for x in body.inputs if x in declared and declared[x].dtype == STRING]
    calls = tuple(readers.get(call, call) for call in body.calls)

    coder = StringCoder()
    body = coder.body(
        replace(body, calls=calls, declared=declared), [x in string_inputs for x in body.inputs]
    )
    tensors = [*body.inputs, *body.constants, *filter(None, body.producers)]
    edges = Edges(
        coder.table.strings,
        tuple(string_inputs),
        tuple(name for name in tensors if name in coder.strings),
        {name: x.columns for name, x in maps.items()},
        {name: coder.maps[name] for name in tensors if name in coder.maps},
    )
    scores = {
        name: TensorSpec(name, (None, len(keys)), np.dtype(np.float32))
        for name, keys in edges.map_outputs.items()
    }
    return replace(body, declared={**body.declared, **scores}), edges


def _pass_on(builder: object, inputs: Sequence[Any]) -> Sequence[Any]:
    return inputs


def _map_input(body: Body, info: ValueInfoProto, limits: Limits) -> _MapInput:
    name = text(info.name)
    readers = [call for call in body.calls if name in call.reads]
    if [call.full_op for call in readers] not in (
        ["ai.onnx.ml.DictVectorizer"],
        ["ai.onnx.ml.CastMap"],
    ) or name in body.outputs:
        raise UnsupportedError(
            f"the input {name!r} is a map, which only one DictVectorizer or CastMap can read"
        )
    (call,) = readers
    with locating(call):
        require(len(call.inputs) == len(call.outputs) == 1, "it has one input and one output")
        dtype = value_type(info.type.map_type.value_type.tensor_type.elem_type)
        if call.op == "CastMap":
            return _cast_map(name, call, dtype, limits)
        keys = one_list(call, "string_vocabulary", "int64_vocabulary")
        return _MapInput(TensorSpec(name, (1, len(keys)), dtype), keys, call)


def _cast_map(name: str, call: Call, stored: DType, limits: Limits) -> _MapInput:
    cast_to = call.attributes.get("cast_to", "TO_FLOAT")
    form, width = call.attributes.get("map_form", "DENSE"), call.attributes.get("max_map", 1)
    is_known = cast_to in list(_CAST_TYPES) and form in ("DENSE", "SPARSE")
    require(is_known and isinstance(width, int) and width > 0, "its attributes are not valid")
    dtype = _CAST_TYPES[cast_to]
    if dtype == STRING and (stored != STRING or form == "SPARSE"):
        raise UnsupportedError("writing numbers as strings is not supported")
    if form == "DENSE":
        return _MapInput(TensorSpec(name, (1, None), dtype), "sorted", call)
    limits.check("tensor_bytes", width * dtype.itemsize, "its size in bytes")
    return _MapInput(TensorSpec(name, (1, width), dtype), "indexed", call)
