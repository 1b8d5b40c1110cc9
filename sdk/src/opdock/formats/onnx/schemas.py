"""What ONNX's own definitions say of a node."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from opdock.errors import ModelError, UnsupportedError, unknown_name
from opdock.formats.onnx import tables
from opdock.formats.onnx.calls import Call
from opdock.formats.onnx.messages import AttributeProto
from opdock.formats.onnx.package import import_onnx
from opdock.mapped import read_whole
from opdock.ops.checks import require

NEWEST_OPSET = 29
"""The lowerings follow the definitions up to this opset."""

# Runtimes differ on what another value than 0 or 1 means.
_FLAGS = {
    *("align_corners", "allowzero", "ceil_mode", "count_include_pad", "exclusive", "interleaved"),
    *("keepdims", "largest", "noop_with_empty_axes", "periodic", "reverse", "select_last_index"),
    *("sorted", "training_mode"),
}


class Schema(NamedTuple):
    """One version of an operator."""

    since_version: int
    attributes: dict[str, int]
    """The type of each."""
    required_attributes: list[str]
    required_inputs: list[str]
    """The name of each input, or nothing for one that may be absent."""
    least_inputs: int
    most_inputs: int
    most_outputs: int
    has_function: bool

    @classmethod
    def of(cls, schema: Any) -> "Schema":
        """From the onnx package's `OpSchema`."""
        attributes = sorted(schema.attributes.items())
        return cls(
            schema.since_version,
            {name: int(attribute.type) for name, attribute in attributes},
            [name for name, attribute in attributes if attribute.required],
            ["" if formal.option.name == "Optional" else formal.name for formal in schema.inputs],
            schema.min_input,
            schema.max_input,
            schema.max_output,
            schema.has_function or schema.has_context_dependent_function,
        )


@cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(read_whole(tables.SCHEMAS))
    return table


def check_opset(version: int) -> None:
    require(version > 0, "there is no opset {}", version)
    if version <= _table()["opset"]:
        return
    onnx = import_onnx(f"opset {version}")
    if version > (known := max(onnx.defs.onnx_opset_version(), _table()["opset"])):
        raise UnsupportedError(
            f"opset {version} is not supported: opdock and onnx {onnx.__version__} define opsets "
            f"up to {known}; upgrade onnx, or export the model for an older opset"
        )


@lru_cache(maxsize=1024)
def find_schema(domain: str, op: str, opset: int) -> Schema | None:
    """An opset that is newer than the table is one that `check_opset` has let pass."""
    if not domain and opset > _table()["opset"]:
        known = import_onnx(f"opset {opset}").defs
        return Schema.of(known.get_schema(op, opset)) if known.has(op, opset) else None
    versions = map(Schema._make, _table().get(f"{domain}:{op}", ()))
    return next((schema for schema in versions if schema.since_version <= opset), None)


def check_node(schema: Schema, call: Call, given: Mapping[str, AttributeProto]) -> None:
    """Check the attributes' names and types, and which inputs and outputs there are."""
    for name, attribute in given.items():
        if name.startswith("__"):  # reserved for tools' own notes
            continue
        if name not in schema.attributes:
            raise UnsupportedError(unknown_name("attribute", name, schema.attributes))
        if attribute.type != schema.attributes[name]:
            kind = AttributeProto.AttributeType.Name(schema.attributes[name])
            raise ModelError(f"the attribute {name!r} must be of type {kind}")
        if name in _FLAGS and attribute.i not in (0, 1):
            raise ModelError(f"the attribute {name!r} must be 0 or 1, not {attribute.i}")
    for name in schema.required_attributes:
        require(name in given, "the attribute {!r} is missing", name)
    if not schema.least_inputs <= len(call.inputs) <= schema.most_inputs:
        raise ModelError(f"it cannot have {len(call.inputs)} input(s)")
    if len(call.outputs) > schema.most_outputs:
        raise ModelError(f"it cannot have {len(call.outputs)} output(s)")
    # Exporters leave out Resize's roi and scales even in the opsets that require them.
    for name, actual in zip(schema.required_inputs, call.inputs, strict=False):
        if name and not actual and call.op != "Resize":
            raise ModelError(f"{name!r} is absent")
