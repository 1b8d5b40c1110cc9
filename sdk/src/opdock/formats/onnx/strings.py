"""Strings become codes. `formats/edges.py` has the scheme.

ONNX does not give each tensor's type, so this follows strings from the inputs, the constants and
the attributes that hold them. An operator that would need their text is refused.
"""

from collections.abc import Sequence
from dataclasses import replace

from opdock.errors import UnsupportedError, locating
from opdock.formats.edges import CODE, Keys, StringTable
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.encoders import ENCODERS, one_list
from opdock.formats.onnx.messages import TensorProto
from opdock.formats.onnx.order import in_running_order
from opdock.formats.onnx.tensors import STRING
from opdock.ir import Operand
from opdock.ops.checks import require

_ML = "ai.onnx.ml."
_FIRST, _ALL = slice(1), slice(None)

# The inputs that may be strings, of the operators that only move their elements.
_MOVED: dict[str, slice] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _FIRST),
    **dict.fromkeys(("Transpose", "Split", "Slice", "Expand", "Tile", "ReverseSequence"), _FIRST),
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "Compress"), _FIRST),
    **dict.fromkeys(("SplitToSequence", "SequenceAt", "ConcatFromSequence"), _FIRST),
    f"{_ML}ArrayFeatureExtractor": _FIRST,
    "Concat": _ALL,
    "SequenceConstruct": _ALL,
    "Where": slice(1, None),
}
# The same for those that give numbers.
_MEASURED: dict[str, slice] = {"Equal": _ALL, "Shape": _ALL, "Size": _ALL, "SequenceLength": _ALL}


class StringCoder:
    """Rewrites the graphs of one model."""

    def __init__(self) -> None:
        self.table = StringTable()
        self.strings: set[str | None] = set()
        """The tensors that hold them."""
        self.maps: dict[str | None, Keys] = {}
        """The tensors that are sequences of maps, with their keys."""

    def body(self, body: Body, are_strings: Sequence[bool]) -> Body:
        """`are_strings` tells which of its inputs are."""
        self._mark(body.inputs, are_strings)
        self._mark(list(body.constants), [x.dtype == STRING for x in body.constants.values()])
        constants = {name: self._constant(x) for name, x in body.constants.items()}
        calls = []
        for call in in_running_order(body).calls:
            with locating(call):
                calls.append(self._call(call))
        declared = {
            name: replace(spec, dtype=CODE) if spec.dtype == STRING else spec
            for name, spec in body.declared.items()
        }
        return replace(body, calls=tuple(calls), constants=constants, declared=declared)

    def _constant(self, x: Operand) -> Operand:
        if x.data is None or x.dtype != STRING:
            return x
        return replace(x, dtype=CODE, data=self.table.codes(x.data.flat).reshape(x.shape))

    def _mark(self, names: Sequence[str | None], are_strings: Sequence[bool]) -> None:
        for name, is_string in zip(names, are_strings, strict=False):
            (self.strings.add if is_string and name else self.strings.discard)(name)

    def _call(self, call: Call) -> Call:
        op, given = call.full_op, [name in self.strings for name in call.inputs]
        if call.lowering or op == "Identity":  # the former hands a function's results back
            self._mark(call.outputs, given)
            pairs = zip(call.inputs, call.outputs, strict=False)
            self.maps |= {y: self.maps[x] for x, y in pairs if x in self.maps}
            return call
        if not self.maps.keys().isdisjoint(call.inputs):
            raise UnsupportedError("a sequence of maps can only be an output of the model")
        if call.bodies:
            return self._control(call, given)
        if op in ENCODERS:
            attributes = dict(call.attributes)
            self._mark(call.outputs, [ENCODERS[op](self.table, attributes, any(given)), False])
            return replace(call, attributes=attributes)
        gives_strings = any(given) and op in _MOVED
        if op == "Cast" and any(given) and call.attributes.get("to") == TensorProto.STRING:
            call, gives_strings = replace(call, attributes={"to": TensorProto.INT64}), True
        elif any(given):
            _require_text_unread(op, given)
        if op == f"{_ML}ZipMap":
            self.maps[call.outputs[0]] = one_list(call, "classlabels_strings", "classlabels_int64s")
        self._mark(call.outputs, [gives_strings] * len(call.outputs))
        return call

    def _control(self, call: Call, given: list[bool]) -> Call:
        """If, Loop and Scan all line up their last inputs and outputs with those of a body."""
        attributes, results = dict(call.attributes), set()
        for name, body in call.attributes.items():
            if isinstance(body, Body):
                attributes[name] = self.body(body, _last(given, len(body.inputs)))
                require(self.maps.keys().isdisjoint(body.outputs), "a subgraph cannot give maps")
                gives = [output in self.strings for output in body.outputs]
                results.add(tuple(_last(gives, len(call.outputs))))
        require(len(results) == 1, "one branch gives strings where the other does not")
        self._mark(call.outputs, results.pop())
        return replace(call, attributes=attributes)


def _require_text_unread(op: str, given: Sequence[bool]) -> None:
    allowed = _MOVED.get(op) or _MEASURED.get(op)
    if allowed is None:
        raise UnsupportedError("it is not supported on strings")
    require(
        all(given[allowed]) and sum(given) == len(given[allowed]), "it mixes strings and numbers"
    )


def _last(flags: Sequence[bool], count: int) -> list[bool]:
    return [*[False] * count, *flags][len(flags) :]
