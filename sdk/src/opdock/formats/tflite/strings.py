"""Tensors of strings, and the hash tables of vocabularies. `formats/edges.py` has the scheme."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.table import options_of
from opdock.formats.tflite.parsed import Operation, ParsedModel, Subgraph, Tensor
from opdock.ops.checks import require

_NEEDING_NO_TEXT = {
    *("BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "FILL", "GATHER", "GATHER_ND", "PACK"),
    *("RESHAPE", "SELECT", "SELECT_V2", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE"),
    *("TILE", "TRANSPOSE", "UNPACK", "EQUAL", "NOT_EQUAL", "RANK", "SHAPE"),
    *("HASHTABLE_FIND", "HASHTABLE_LOOKUP"),
}


def needs_text(operation: Operation, ports: Sequence[Tensor]) -> bool:
    """Whether the operator has strings, and would not do the same with their codes."""
    has_strings = any(tensor.type == "STRING" for tensor in ports)
    return has_strings and (operation.is_custom or operation.op not in _NEEDING_NO_TEXT)


def stored_strings(tensor: Tensor) -> list[bytes]:
    """A buffer has their number, where each starts and the last ends, and then their bytes."""
    content = b"" if tensor.content is None else tensor.content.tobytes()
    count = int.from_bytes(content[:4], "little")
    if not count:
        return []
    require(4 * (count + 2) <= len(content), "its strings are cut short")
    offsets = np.frombuffer(content, "<u4", count + 1, 4).tolist()
    require(offsets == sorted(offsets) and offsets[-1] <= len(content), "its strings are cut short")
    return [content[start:end] for start, end in pairwise(offsets)]


def table_id(operation: Operation) -> int:
    """What the HASHTABLE operators of one table have in common."""
    number: int = options_of(operation, "HashtableOptions").table_id
    return number


def find_hash_tables(parsed: ParsedModel) -> dict[int, tuple[Tensor, Tensor, Subgraph]]:
    """The keys and values of each table. It is filled once, and nothing can change it."""
    found = {}
    for subgraph in parsed.subgraphs:
        builtins = [operation for operation in subgraph.operations if not operation.is_custom]
        ids = {x.outputs: table_id(x) for x in builtins if x.op == "HASHTABLE"}
        for operation in (x for x in builtins if x.op == "HASHTABLE_IMPORT"):
            ports = [subgraph.tensors[index] for index in operation.inputs if index is not None]
            require(len(ports) == 3, "HASHTABLE_IMPORT takes a table, keys and values")
            number, (_, keys, values) = ids.get(operation.inputs[:1]), ports  # type: ignore[arg-type]
            is_constant = all(x.content is not None or 0 in x.shape for x in (keys, values))
            if number is None or number in found or not is_constant:
                raise UnsupportedError("a hash table must be filled once, from constants")
            if not {keys.type, values.type} <= {"INT64", "STRING"}:
                raise UnsupportedError("a hash table must hold strings and int64")
            require(keys.shape == values.shape, "a hash table's keys and values differ in number")
            found[number] = keys, values, subgraph
    return found
