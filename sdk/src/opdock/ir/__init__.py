"""The immutable graph and the values that it is made of."""

from opdock.ir.constants import ArrayIdentity, Constants
from opdock.ir.dtypes import DTYPES, TYPE_NAMES, Array, DType, Shape
from opdock.ir.graph import Graph, Node
from opdock.ir.layout import (
    HOST,
    Axes,
    Layout,
    PermuteFactor,
    inverse,
    moves_elements,
    permuted,
    resized,
)
from opdock.ir.limits import Limits
from opdock.ir.names import UniqueNames, node_label, part_name, whole_name
from opdock.ir.operand import Operand, TensorSpec, as_list
from opdock.ir.operator import LayoutRule, Operator
from opdock.ir.quantization import Quantization
from opdock.ir.uses import Uses

__all__ = [
    "DTYPES",
    "HOST",
    "TYPE_NAMES",
    "Array",
    "ArrayIdentity",
    "Axes",
    "Constants",
    "DType",
    "Graph",
    "Layout",
    "LayoutRule",
    "Limits",
    "Node",
    "Operand",
    "Operator",
    "PermuteFactor",
    "Quantization",
    "Shape",
    "TensorSpec",
    "UniqueNames",
    "Uses",
    "as_list",
    "inverse",
    "moves_elements",
    "node_label",
    "part_name",
    "permuted",
    "resized",
    "whole_name",
]
