"""The table of lowerings, whose signatures say what they handle.

A lowering takes the writer, then the node's inputs, then its attributes by keyword. An attribute
that it does not name is refused, and so is a value outside a `Literal`. An attribute with the
name of an input is one that later opsets turned into that input, and arrives as a constant.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

from opdock.errors import UnsupportedError
from opdock.formats.builder import Builder
from opdock.formats.families import FamilyTable
from opdock.formats.onnx.calls import Call
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.onnx.schemas import NEWEST_OPSET, find_schema
from opdock.formats.onnx.tensors import element_type
from opdock.ir import DType, Operand
from opdock.ops.checks import require
from opdock.records import dataclass

Lower: TypeAlias = Callable[..., Operand | Sequence[Operand | None]]
Ints: TypeAlias = Sequence[int]
_Lower = TypeVar("_Lower", bound=Lower)

# In the order of their import, with the most used first.
_FAMILIES = (
    "elementwise",
    "shapes",
    "matrix",
    "convolution",
    "activation",
    "slicing",
    "indexing",
    "reduction",
    "softmax",
    "normalization",
    "identity",
    "generators",
    "pooling",
    "resize",
    "quantization",
    "qoperators",
    "recurrent",
    "packed",
    "attention",
    "rotary",
    "grouped_attention",
    "dynamic_quantization",
    "determinant",
    "einsum",
    "experimental",
    "folding",
    "fused",
    "microsoft_quantized",
    "quantized_transformers",
    "bitsandbytes",
    "ml",
    "random",
    "search",
    "signal",
    "warping",
    "linear_attention",
    "experts",
)

LOWERINGS: FamilyTable[Lower] = FamilyTable(__package__, _FAMILIES)
"""By operator, with the domain in front unless it is ONNX's own."""

_WITHOUT_SCHEMA: FamilyTable[Lower] = FamilyTable(__package__, _FAMILIES)
"""Operators that files have in ONNX's own domain, in opsets that do not define them."""

_MOST_OUTPUTS: dict[str, int | None] = {}
_LEAST_INPUTS: dict[str, int] = {}

_TYPES = (DType, DType | None)
_KINDS: dict[Any, Any] = {int: int, float: int | float, str: str, **dict.fromkeys(_TYPES, int)}
_WITHOUT_MEANING = "consumed_inputs"  # opset 1's hint for working in place


def lowers(
    *names: str, most_outputs: int | None = None, least_inputs: int = 0
) -> Callable[[_Lower], _Lower]:
    """A call that has more than `most_outputs` is refused, or left to ONNX's own definition.

    `least_inputs` is for a lowering that takes `*inputs`, where no schema has counted them.
    """
    _LEAST_INPUTS.update(dict.fromkeys(names, least_inputs))
    _MOST_OUTPUTS.update(dict.fromkeys(names, most_outputs))
    return _registering(LOWERINGS, names)


def lowers_without_schema(*names: str) -> Callable[[_Lower], _Lower]:
    return _registering(_WITHOUT_SCHEMA, names)


def _registering(table: FamilyTable[Lower], names: Sequence[str]) -> Callable[[_Lower], _Lower]:
    def register(lower: _Lower) -> _Lower:
        for name in names:
            table[name] = lower
        return lower

    return register


def is_lowered(call: Call) -> bool:
    """Whether a table has the operator as the call's opset defines it."""
    return _lowering_of(call) is not None


def _lowering_of(call: Call) -> Lower | None:
    if call.domain:
        return LOWERINGS.get(call.full_op)
    schema = find_schema("", call.op, call.opset)
    if schema is None:
        return _WITHOUT_SCHEMA.get(call.op)
    return LOWERINGS.get(call.op) if schema.since_version <= NEWEST_OPSET else None


@dataclass(frozen=True)
class Bound:
    """A lowering with one node's attributes."""

    lower: Lower
    opset: int
    wanted: tuple[bool, ...]
    attributes: Mapping[str, Any]
    former_inputs: Mapping[str, Any]

    def __call__(self, builder: Builder, inputs: Sequence[Any]) -> Any:
        return self.write(OnnxWriter(builder, self.opset, self.wanted), *inputs)

    def write(self, g: OnnxWriter, *inputs: Operand | None) -> Any:
        constants = {name: g.constant(value) for name, value in self.former_inputs.items()}
        return self.lower(g, *inputs, **constants, **self.attributes)


def bind(call: Call) -> Bound:
    lower = _lowering_of(call)
    assert lower is not None
    input_names, least, types = _parameters(lower)
    if call.domain:
        least, given = max(least, _LEAST_INPUTS.get(call.full_op, 0)), len(call.inputs)
        require(given >= least, "it needs at least {} inputs, and has {}", least, given)
    attributes, former_inputs = {}, {}
    for name, value in call.attributes.items():
        parameter = name if name.islower() else re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
        if parameter in types:
            attributes[parameter] = _checked(name, value, types[parameter])
        elif parameter in input_names:
            former_inputs[parameter] = value
        elif name != _WITHOUT_MEANING:
            raise UnsupportedError(f"the attribute {name!r} is not supported")
    wanted = tuple(name is not None for name in call.outputs)
    if (most := _MOST_OUTPUTS.get(call.full_op)) and any(wanted[most:]):
        raise UnsupportedError(f"only its first {most} outputs are supported")
    return Bound(lower, call.opset, wanted, attributes, former_inputs)


@cache
def _parameters(lower: Lower) -> tuple[list[str], int, dict[str, Any]]:
    """The names of a lowering's inputs, how many it requires, and the types of its attributes."""
    inputs, least, types = [], 0, {}
    for name, parameter in list(inspect.signature(lower).parameters.items())[1:]:
        if parameter.kind is parameter.KEYWORD_ONLY:
            types[name] = parameter.annotation
        elif parameter.kind is parameter.VAR_KEYWORD:  # Unpack[SomeTypedDict]
            types |= get_type_hints(get_args(parameter.annotation)[0])
        else:
            inputs.append(name)
            is_named = parameter.kind is not parameter.VAR_POSITIONAL
            least += is_named and parameter.default is parameter.empty
    return inputs, least, types


def _checked(name: str, value: Any, annotation: Any) -> Any:
    if type(value) is annotation:  # as most are
        return value
    require(_is_of_kind(value, annotation), "the attribute {!r} has the wrong type", name)
    if annotation in _TYPES:
        return None if value == 0 and annotation != DType else element_type(value)
    if get_origin(annotation) is Literal and value not in get_args(annotation):
        choices = ", ".join(map(repr, get_args(annotation)))
        raise UnsupportedError(f"the attribute {name}={value!r} is not supported, only {choices}")
    return value


def _is_of_kind(value: Any, annotation: Any) -> bool:
    """For the operators whose attributes no schema has checked."""
    origin = get_origin(annotation)
    if origin is Sequence:
        (item,) = get_args(annotation)
        return isinstance(value, tuple) and all(
            type(x) is item or _is_of_kind(x, item) for x in value
        )
    return isinstance(value, (int, str) if origin is Literal else _KINDS.get(annotation, object))
