"""Mutators of ONNX files. Most give a well-formed message, so that the damage goes deep."""

import math

import numpy as np
import onnx
from google.protobuf.message import Message

from support.mutation import INTEGERS, SIZES, changed, with_a_word_changed, with_bytes_changed

_LARGEST_CONSTANT = 1 << 18
_ATTEMPTS = 20
_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def _mutator(edit):
    """From a function that edits the message in place."""

    def mutate(content, rng):
        for _ in range(_ATTEMPTS):
            model = onnx.ModelProto.FromString(content)
            try:
                with np.errstate(all="ignore"):
                    edit(model, rng)
            except (LookupError, NotImplementedError, OverflowError, TypeError, ValueError):
                continue  # there was nothing of that kind to edit, or no such file can exist
            return model.SerializeToString()
        return with_bytes_changed(content, rng)

    return mutate


def _messages(message, kind=Message):
    """Those of a kind within `message`, at any depth."""
    if isinstance(message, kind):
        yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for item in [value] if isinstance(value, Message) else value:
                yield from _messages(item, kind)


def _change_a_field(model, within, rng):
    """A string becomes another of the model's, which is how nodes get wired wrongly."""
    fields = [(x, *field) for x in _messages(within) for field in x.ListFields()]
    message, field, value = rng.choice(fields)
    names = [
        "",
        *(name for x in _messages(model, onnx.NodeProto) for name in (*x.input, *x.output)),
    ]
    if isinstance(value, Message):
        message.ClearField(field.name)
    elif isinstance(value, bytes):
        setattr(message, field.name, with_a_word_changed(value, rng))
    elif isinstance(value, str):
        setattr(message, field.name, rng.choice(names))
    elif isinstance(value, int | float):
        setattr(message, field.name, changed(value, rng))
    else:
        items = [rng.choice(names) if x is None else x for x in changed(list(value), rng)]
        message.ClearField(field.name)
        getattr(message, field.name).extend(items)


def _constants(model):
    return [x for x in _messages(model, onnx.TensorProto) if not x.external_data]


def _fill(tensor, values):
    tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))


@_mutator
def with_fields_changed(model, rng):
    for _ in range(rng.choice([1, 1, 2])):
        _change_a_field(model, model, rng)


@_mutator
def with_an_attribute_changed(model, rng):
    """Or added, from those that the operator may have."""
    node = rng.choice(list(_messages(model, onnx.NodeProto)))
    if node.attribute and rng.random() < 0.5:
        _change_a_field(model, rng.choice(node.attribute), rng)
    elif onnx.defs.has(node.op_type):
        name, attribute = rng.choice(sorted(onnx.defs.get_schema(node.op_type).attributes.items()))
        values = {"INT": rng.choice(INTEGERS), "FLOAT": changed(0.0, rng)}
        values["INTS"] = rng.choices(INTEGERS, k=rng.choice([1, 2, 2, 4]))
        kept = [x for x in node.attribute if x.name != name]
        node.ClearField("attribute")
        node.attribute.extend(
            [*kept, onnx.helper.make_attribute(name, values[attribute.type.name])]
        )


@_mutator
def with_a_size_changed(model, rng):
    """Everywhere, with constants made to fit, so that the model often stays sound."""
    dimensions = list(_messages(model, onnx.TensorShapeProto.Dimension))
    old, new = rng.choice(dimensions).dim_value, rng.choice(SIZES)
    for dimension in dimensions:
        if dimension.dim_value == old:
            dimension.dim_value = new
    for tensor in _constants(model):
        shape = [new if size == old else size for size in tensor.dims]
        if old in tensor.dims and math.prod(shape) <= _LARGEST_CONSTANT:
            _fill(tensor, np.resize(onnx.numpy_helper.to_array(tensor), shape))


@_mutator
def with_a_type_changed(model, rng):
    types = list(_messages(model, onnx.TypeProto.Tensor))
    old, new = rng.choice(types).elem_type, rng.choice(onnx.TensorProto.DataType.values())
    for declared in types:
        if declared.elem_type == old:
            declared.elem_type = new
    for tensor in _constants(model):
        if tensor.data_type == old:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(new)
            _fill(tensor, onnx.numpy_helper.to_array(tensor).real.astype(dtype))


@_mutator
def with_a_constant_changed(model, rng):
    tensor = rng.choice(_constants(model))
    values = onnx.numpy_helper.to_array(tensor).copy()
    place = rng.randrange(values.size)
    values.flat[place] = np.array(changed(values.item(place), rng)).astype(values.dtype)
    _fill(tensor, values)


@_mutator
def with_an_operator_changed(model, rng):
    """Or the version of them all."""
    if rng.random() < 0.5:
        rng.choice(model.opset_import).version = rng.randint(1, onnx.defs.onnx_opset_version())
    else:
        rng.choice(list(_messages(model, onnx.NodeProto))).op_type = rng.choice(_OPERATORS)


MUTATORS = (
    with_bytes_changed,
    with_fields_changed,
    with_an_attribute_changed,
    with_a_size_changed,
    with_a_type_changed,
    with_a_constant_changed,
    with_an_operator_changed,
)
