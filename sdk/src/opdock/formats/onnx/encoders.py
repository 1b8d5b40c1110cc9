"""The operators of `ai.onnx.ml` that name strings, as the same operators on codes.

Each function changes a call's attributes. It is told whether the input holds strings, and says
whether the first output does.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opdock.formats.edges import StringTable
from opdock.formats.onnx.calls import Call
from opdock.formats.onnx.tensors import STRING
from opdock.ops.checks import require

_Attributes: TypeAlias = dict[str, Any]


def one_list(call: Call, of_strings: str, of_integers: str) -> Any:
    """The one of two attributes that the call has."""
    strings, integers = (call.attributes.get(name, ()) for name in (of_strings, of_integers))
    require(bool(strings) != bool(integers), f"it must have {of_strings} or {of_integers}")
    _require_list(strings, str, of_strings)
    _require_list(integers, int, of_integers)
    return strings or integers


def _require_list(values: Any, kind: type, name: str) -> None:
    is_list = isinstance(values, tuple) and all(isinstance(value, kind) for value in values)
    require(is_list, f"the attribute {name!r} has the wrong type")


def _popped_codes(table: StringTable, attributes: _Attributes, name: str) -> tuple[int, ...]:
    strings = attributes.pop(name, ())
    _require_list(strings, str, name)
    return tuple(table.codes(strings).tolist())


def _to_codes(table: StringTable, attributes: _Attributes, source: str, target: str) -> bool:
    """Move a list of strings to an attribute for integers, and say whether there was one."""
    if codes := _popped_codes(table, attributes, source):
        attributes[target] = codes
    return bool(codes)


def _settle_default(table: StringTable, attributes: _Attributes, gives_strings: bool) -> None:
    default = attributes.pop("default_string", "_Unused")
    require(isinstance(default, str), "the attribute 'default_string' has the wrong type")
    if gives_strings and not _tensor_to_codes(table, attributes, "default_tensor"):
        attributes["default_int64"] = table.codes([default]).item()


def _tensor_to_codes(table: StringTable, attributes: _Attributes, name: str) -> bool:
    has_strings = isinstance(attributes.get(name), np.ndarray) and attributes[name].dtype == STRING
    if has_strings:
        attributes[name] = table.codes(attributes[name].flat)
    return has_strings


def _require_same_kind(takes_strings: bool, has_strings: bool, what: str) -> None:
    kinds = "numbers", "strings"
    problem = f"its input holds {kinds[takes_strings]}, and its {what} are {kinds[has_strings]}"
    require(takes_strings == has_strings, problem)


def _classifier(
    labels: str, table: StringTable, attributes: _Attributes, takes_strings: bool
) -> bool:
    require(not takes_strings, "its input must hold numbers")
    return _to_codes(table, attributes, "classlabels_strings", labels)


def _one_hot_encoder(table: StringTable, attributes: _Attributes, takes_strings: bool) -> bool:
    has_strings = _to_codes(table, attributes, "cats_strings", "cats_int64s")
    _require_same_kind(takes_strings, has_strings, "categories")
    return False


def _label_encoder(table: StringTable, attributes: _Attributes, takes_strings: bool) -> bool:
    if "classes_strings" in attributes:  # its first version, which numbers the classes
        codes = _popped_codes(table, attributes, "classes_strings")
        return _either_way(table, attributes, codes, tuple(range(len(codes))), takes_strings)
    has_keys, has_values = (
        _to_codes(table, attributes, f"{side}_strings", f"{side}_int64s")
        | _tensor_to_codes(table, attributes, f"{side}_tensor")
        for side in ("keys", "values")
    )
    _require_same_kind(takes_strings, has_keys, "keys")
    _settle_default(table, attributes, has_values)
    return has_values


def _category_mapper(table: StringTable, attributes: _Attributes, takes_strings: bool) -> bool:
    codes = _popped_codes(table, attributes, "cats_strings")
    numbers = attributes.pop("cats_int64s", ())
    _require_list(numbers, int, "cats_int64s")
    return _either_way(table, attributes, codes, numbers, takes_strings)


def _either_way(
    table: StringTable,
    attributes: _Attributes,
    codes: tuple[int, ...],
    numbers: tuple[int, ...],
    takes_strings: bool,
) -> bool:
    """From strings to numbers or back, as the input has it. Of equal keys, the last counts."""
    keys, values = (codes, numbers) if takes_strings else (numbers, codes)
    attributes.update(keys_int64s=keys[::-1], values_int64s=values[::-1])
    _settle_default(table, attributes, not takes_strings)
    return not takes_strings


ENCODERS: dict[str, Callable[[StringTable, _Attributes, bool], bool]] = {
    "ai.onnx.ml.CategoryMapper": _category_mapper,
    "ai.onnx.ml.LabelEncoder": _label_encoder,
    "ai.onnx.ml.LinearClassifier": partial(_classifier, "classlabels_ints"),
    "ai.onnx.ml.OneHotEncoder": _one_hot_encoder,
    "ai.onnx.ml.SVMClassifier": partial(_classifier, "classlabels_ints"),
    "ai.onnx.ml.TreeEnsembleClassifier": partial(_classifier, "classlabels_int64s"),
}
