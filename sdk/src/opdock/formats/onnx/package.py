"""What is asked of the `onnx` package itself. Few models need it, and it is slow to import."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from opdock.errors import ModelError, UnsupportedError
from opdock.formats.onnx.messages import FunctionProto, TensorProto
from opdock.ir import Array, Operand


def import_onnx(purpose: str) -> Any:
    try:
        import onnx
    except ImportError as error:
        problem = f"{purpose} needs the onnx package: pip install 'opdock[onnx]'"
        raise UnsupportedError(problem) from error
    return onnx


def narrow_floats(tensor: TensorProto) -> Array:
    """The float32 values of a tensor of bfloat16, or of floats of 8 bits or fewer."""
    name = TensorProto.DataType.Name(tensor.data_type)
    onnx = import_onnx(f"a tensor of type {name}")
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        raise UnsupportedError(f"onnx {onnx.__version__} has no type {name}; upgrade it")
    values: Array = onnx.numpy_helper.to_array(
        onnx.TensorProto.FromString(tensor.SerializeToString())
    )
    return values.astype("float32")


def function_of(
    key: tuple[str, str, int], since_version: int, node: bytes, inputs: Sequence[Operand | None]
) -> FunctionProto:
    """The body that defines a serialized node for these inputs, with its attributes' defaults.

    `key` is its domain, operator and opset, and `since_version` that of the schema it follows.
    """
    domain, op, opset = key
    onnx = import_onnx("an operator that runs by its function body")
    schema = onnx.defs.get_schema(op, opset, domain) if onnx.defs.has(op, opset, domain) else None
    if schema is None or schema.since_version != since_version:
        raise UnsupportedError(f"onnx {onnx.__version__} has no body for this version; upgrade it")
    if schema.has_context_dependent_function:
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        body = _body_for(onnx, schema, version, node, inputs)
    else:
        version = _nearest(schema.function_opset_versions, opset)
        body = schema.get_function_with_opset_version(version)
    if not body:
        raise UnsupportedError("ONNX does not define it for these attributes and types")
    function: FunctionProto = FunctionProto.FromString(body)
    for attribute in schema.attributes.values():
        if attribute.default_value.type:
            function.attribute_proto.add().ParseFromString(
                attribute.default_value.SerializeToString()
            )
    return function


def _body_for(
    onnx: Any, schema: Any, version: int, node: bytes, inputs: Sequence[Operand | None]
) -> bytes:
    """Most bodies serve any sizes. Only for the others do open ones get values, and guards."""

    def body(stated: Callable[[int], int | None]) -> bytes:
        types = [_type_of(onnx, x, stated).SerializeToString() for x in inputs]
        try:
            return bytes(
                schema.get_context_dependent_function_with_opset_version(version, node, types)
            )
        except Exception as error:  # its C++ exceptions have no common base
            raise ModelError(f"its attributes do not fit its inputs: {error}") from error

    with suppress(ModelError):
        if general := body(lambda size: size if type(size) is int else None):
            return general
    return body(int)


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(onnx: Any, operand: Operand | None, stated: Callable[[int], int | None]) -> Any:
    if operand is None:
        return onnx.TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(operand.dtype)
    return onnx.helper.make_tensor_type_proto(code, [*map(stated, operand.shape)])
