"""The layout in which placement takes an image to arrive, if a Transpose gave it.

A Transpose composes with a permute, so its result costs the same in either layout. A backend with
`flexible_layout` is told of the one that saves a permute further on.
"""

from __future__ import annotations

from opdock import ops
from opdock.ir import Graph, Layout, LayoutRule


def transposed_images(graph: Graph) -> dict[str, Layout]:
    """By name, the operands that are better taken in the layout that is not the model's."""
    if ops.Transpose not in [type(node.attrs) for node in graph.nodes]:
        return {}
    other = Layout.NHWC if graph.layout is Layout.NCHW else Layout.NCHW
    from_other = ops.Transpose(other.axes_to(graph.layout))
    transposed: set[str] = set()
    for node in graph.nodes:
        is_view = isinstance(node.attrs, ops.Reshape) and node.inputs[0].name in transposed
        if is_view or isinstance(node.attrs, ops.Transpose):
            transposed.add(node.outputs[0].name)
    cancelling = {node.outputs[0].name for node in graph.nodes if node.attrs == from_other}
    return dict.fromkeys(cancelling | (transposed & _bound_for_spatial_nodes(graph)), other)


def _bound_for_spatial_nodes(graph: Graph) -> set[str]:
    """The operands that reach a spatial node through nodes that follow a layout."""
    names: set[str] = set()
    for node in reversed(graph.nodes):
        leads_there = node.attrs.layout_rule is LayoutRule.SPATIAL or node.outputs[0].name in names
        if leads_there and node.follows_layout:
            names.update(x.name for x in node.variable_inputs)
    return names
