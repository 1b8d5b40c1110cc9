"""Stored nodes that turn sizes into a tensor's values, or read those."""

from __future__ import annotations

from collections.abc import Sequence

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.compiled import schema
from opdock.formats.compiled.decoder import Decoder
from opdock.formats.compiled.scope import Scope, UnfitError
from opdock.formats.size_tensors import size_array
from opdock.formats.tensor_values import size_tensor, sizes_of, value_of
from opdock.ir import Operand
from opdock.ops.sizes import Expect


def replay_values(
    node: schema.Node, inputs: Sequence[Operand], decode: Decoder, scope: Scope, builder: Builder
) -> list[Operand]:
    if node.op == "Sizes":
        attrs = decode(ops.Sizes, node.attrs)
        attrs.infer()
        return [size_tensor(builder, size_array(attrs.values, attrs.shape), attrs.dtype)]
    (x,) = inputs
    if node.op == "ReadSizes":
        scope.learn(decode(schema.ReadSizesAttrs, node.attrs).defines, sizes_of(builder, x).flat)
        return []
    expect = decode(Expect, node.attrs)
    if not expect.admits(value_of(builder, x)):
        raise UnfitError(f"{x.name!r} holds {expect.values.tolist()!s:.80}")
    return []
