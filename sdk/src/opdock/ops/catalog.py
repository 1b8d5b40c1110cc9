"""The operators by name."""

from opdock import ops
from opdock.ir import Operator

OPERATORS: dict[str, type[Operator]] = {
    name: definition
    for name in ops.__all__
    if isinstance(definition := getattr(ops, name), type)
    and issubclass(definition, Operator)
    and definition not in (ops.Custom, ops.Permute)
}
"""What a kernel or a placement rule can name, apart from custom operators."""

LAYERS = (ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv2D, ops.FullyConnected)
"""Those that take an input, weights with their output channels first, and a bias."""
