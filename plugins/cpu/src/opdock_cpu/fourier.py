"""Fourier transforms."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored


@on_stored("Fft")
def fft(node: Node[ops.Fft], x: Array) -> Array:
    return (np.fft.ifft if node.attrs.inverse else np.fft.fft)(x, node.attrs.length)


@on_stored("Rfft")
def rfft(node: Node[ops.Rfft], x: Array) -> Array:
    lengths = node.attrs.lengths
    return np.fft.rfftn(x.astype(np.float64), lengths, axes=range(-len(lengths), 0))
