"""The operators that take an input, weights with their output channels first, and a bias."""

from opdock.ops.convolution import Conv2D, DepthwiseConv2D, TransposeConv2D
from opdock.ops.matrix import FullyConnected

LAYERS = (Conv2D, DepthwiseConv2D, TransposeConv2D, FullyConnected)
