"""Definitions of operators in plainer ones: the fallback of each, and its oracle.

A definition takes a `Writer`, the attributes and the inputs, and gives the outputs.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from opdock.formats.builder import Builder
from opdock.ir import Node, Operand, as_list

DEFINITIONS = {
    "Attention": "attention.attention",
    "RmsNorm": "attention.rms_norm",
    "Rope": "attention.rope",
    "BilinearSample": "sampling.bilinear_sample",
    "PackedFullyConnected": "packed.fully_connected",
    "PackedGather": "packed.gather",
    "DynamicConv2D": "packed.dynamic_convolution",
    "HybridConv2D": "packed.hybrid_convolution",
    "HybridLstm": "packed.hybrid_recurrent",
    "HybridRnn": "packed.hybrid_recurrent",
}
"""The file and the function for each operator. Most models need none of the files."""


def has_definition(node: Node[Any]) -> bool:
    return type(node.attrs).__name__ in DEFINITIONS


def by_definition(builder: Builder, node: Node[Any]) -> Sequence[Operand]:
    """Write `node` in plainer operators, and give what stands for its outputs."""
    from opdock.formats.writer import Writer

    module, name = DEFINITIONS[node.op].split(".")
    define = getattr(import_module(f"{__name__}.{module}"), name)
    return as_list(define(Writer(builder), node.attrs, *node.inputs))
