"""The shapes of graph that rewrites look for, drawn with usual constants or with extreme ones.

Each pattern is a function of a `Draft` and an image, and gives an image.
"""

import math

import numpy as np

from opdock import Quantization, ops

EXTREMES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e20, 1e-20, 1e-30, 1e-42, 12582912.0]


class Draft:
    """Writes nodes in either layout. A constant is extreme with the chance `oddness`."""

    def __init__(self, graph, layout, seed, oddness):
        self.graph, self.layout, self.oddness = graph, layout, oddness
        self.rng = np.random.default_rng(seed)
        self.channel_axis = layout.index("C")

    def __call__(self, attrs, *inputs):
        operands = [self.constant(x) if isinstance(x, float) else x for x in inputs]
        return self.graph.add(attrs, *operands)

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def constant(self, values):
        return self.graph.constant(np.asarray(values).astype(np.float32))

    def number(self, usual=None):
        if self.rng.random() < self.oddness:
            return self.choice(*EXTREMES)
        return float(self.rng.uniform(0.3, 2) * self.choice(1, -1)) if usual is None else usual

    def values(self, *shape):
        """An extreme is the scale of them all, or else just one of them."""
        values = self.rng.uniform(0.3, 2, shape) * self.rng.choice([1, -1], shape)
        where = self.choice(..., (0,) * len(shape))
        values[where] *= self.number(1.0)
        return self.constant(values)

    def in_layout(self, *nhwc):
        return tuple(nhwc["NHWC".index(letter)] for letter in self.layout)

    def arithmetic(self, x, constant=None):
        activation = self.choice(*[ops.Activation()] * 4, ops.Activation(0, 6))
        attrs = self.choice(ops.Add, ops.Sub, ops.Mul, ops.Div)(activation)
        return self(attrs, *(x, constant or self.number())[:: self.choice(1, 1, -1)])

    def convolve(self, x, height=2):
        channels = x.shape[self.channel_axis]
        pads = self.choice(((0, 0), (0, 0)), ((height - 1, 0), (0, 1)))
        kind, depth = self.choice((ops.Conv2D, channels), (ops.DepthwiseConv2D, 1))
        weights = self.values(*self.in_layout(channels, height, 2, depth))
        return self(kind(pads=pads), x, weights, self.choice(None, self.values(channels)))


def output_scaling(d, x):
    y = d.convolve(x)
    for _ in range(2):
        by_channel = d.values(*d.in_layout(1, 1, 1, y.shape[d.channel_axis]))
        y = d.arithmetic(y, d.choice(by_channel, d.number()))
    return y


def scaling_after_moves(d, x):
    y = d(ops.FullyConnected(), x, d.values(3, x.shape[-1]))
    return d.arithmetic(d(ops.Transpose((0, 1, 3, 2)), y), d.values(3, 1))


def packed_scaling(d, x):
    attrs = ops.PackedFullyConnected(depth=4, bits=8, block_size=2)
    codes = d.graph.constant(d.rng.integers(-9, 9, (3, 4)), np.int8)
    y = d(attrs, x, codes, d.choice(None, d.values(3)), d.values(3, 2))
    return d.arithmetic(y, d.values(3))


def there_and_back(d, x):
    """As some exporters round, and as a factor and its reciprocal overflow."""
    there, back = d.choice((ops.Add(), ops.Sub()), (ops.Mul(), ops.Div()))
    before, after = d.choice((d.convolve, lambda y: y), (lambda y: y, d.convolve))
    number = d.number()
    return after(d(back, d(there, before(x), number), number))


def input_scaling(d, x):
    return d.convolve(d.arithmetic(d.arithmetic(x)))


def padding(d, x):
    pads = d.in_layout((0, 0), (1, 0), (1, 2), d.choice((0, 0), (0, 0), (0, 1)))
    return d.convolve(d(ops.Pad(pads, value=d.number(0.0)), x))


def attention(d, x):
    keys = d(ops.Transpose((0, 1, 3, 2)), d(ops.Mul(), x, d.number()))
    scores = d(ops.Div(), d(ops.BatchMatMul(), x, keys), d.number())
    return d(ops.Softmax(), scores)


def softmax(d, x):
    axes = (d.choice(1, 3),)
    x = d.choice(x, *[d(ops.Sub(), x, d(ops.ReduceMax(axes), x))] * 2)
    powers = d(ops.Exp(), x)
    total = d(ops.Sum(axes), powers)
    return d.choice(d(ops.Div(), powers, total), d(ops.Sub(), x, d(ops.Log(), total)))


def layer_norm(d, x):
    mean = ops.Mean((d.choice(3, d.channel_axis),))
    centre = d(mean, x)
    centred = d(ops.Sub(), x, centre)
    squares = d.choice(d(ops.Mul(), centred, centred), d(ops.SquaredDifference(), x, centre))
    drift = d(mean, centred)
    corrected = d(
        d.choice(ops.Sub(), ops.Sub(ops.Activation(0))),
        d(mean, squares),
        d(ops.Mul(), drift, drift),
    )
    variance = d(ops.Add(), d.choice(d(mean, squares), corrected), d.number(1e-3))
    quotient = d(ops.Div(), centred, d(ops.Sqrt(), variance))
    gained = d(ops.Mul(), d(ops.Rsqrt(), variance), d.values(x.shape[-1]))
    y = d.choice(quotient, d(ops.Mul(), d.choice(gained, d(ops.Rsqrt(), variance)), centred))
    return d(ops.Add(), d(ops.Mul(), y, d.values(x.shape[-1])), d.values(x.shape[-1]))


def expanded_layer_norm(d, x):
    mean = ops.Mean((d.choice(3, d.channel_axis),))
    centre = d(mean, x)
    variance = d(mean, d(ops.SquaredDifference(), x, centre))
    root = d(ops.Rsqrt(), d(ops.Add(), variance, d.number(1e-3)))
    k, shift = d.choice(root, d(ops.Mul(), root, d.values(x.shape[-1]))), d.values(x.shape[-1])
    negated = d(ops.Mul(), d(ops.Neg(), centre), k)
    taken_off = d(ops.Sub(), shift, d(ops.Mul(), centre, k))
    offset = d.choice(taken_off, negated, d(ops.Add(), negated, shift))
    return d(ops.Add(), d(ops.Mul(), x, k), offset)


def gelu(d, x):
    """The factors are right together, however extreme each one is."""
    factor = np.float64(d.number())
    inner = d(ops.Mul(), d(ops.Mul(), x, float(factor)), float(math.sqrt(0.5) / factor))
    cubic = d(ops.Add(), x, d(ops.Mul(), d(ops.Pow(), x, 3.0), 0.044715))
    gate = d.choice(d(ops.Erf(), inner), d(ops.Tanh(), d(ops.Mul(), cubic, 0.7978846)))
    y = d(ops.Mul(), d(ops.Mul(), x, float(factor)), d(ops.Add(), gate, 1.0))
    return d(ops.Mul(), y, float(0.5 / factor))


def hard_swish(d, x):
    fused = d(ops.Add(ops.Activation(0, 6)), x, 3.0)
    gate = d.choice(fused, d(ops.Clip(0, 6), d(ops.Add(), x, 3.0)))
    return d(ops.Div(), d(ops.Mul(), x, gate), d.number(6.0))


def neutral_arithmetic(d, x):
    """The reciprocal shows the sign of a zero."""
    neutral = d.choice((ops.Add(), 0.0), (ops.Add(), -0.0), (ops.Sub(), 0.0), (ops.Mul(), 1.0))
    return d(ops.Div(), 1.0, d(neutral[0], x, neutral[1]))


def repeated_work(d, x):
    number = d.number()
    return d(ops.Maximum(), d(ops.Mul(), x, number), d(ops.Mul(), x, d.choice(number, -number)))


def broadcast(d, x):
    column = d(ops.ReduceMin((2,)), x)
    return d.arithmetic(d(ops.Tile((1, 1, 3, d.choice(1, 2))), column))


def one_dimensional(d, x):
    height = d.layout.index("H")
    row = d.convolve(d(ops.Mean((height,)), x), height=1)
    signal = d.graph.reshape(row, row.shape[:height] + row.shape[height + 1 :])
    signal = d(ops.Pad(((0, 0), (1, 0), (0, 1))), d.arithmetic(signal))
    signal = d(ops.Softmax(d.choice(1, 2)), signal)
    row = d.graph.reshape(signal, (*signal.shape[:height], 1, *signal.shape[height:]))
    return d.convolve(row, height=1)


def requantization(d, x):
    scale = d.choice(1e37, 1e-44) if d.rng.random() < d.oddness else 0.05
    dtype = d.choice(np.int8, np.int16)
    first = ops.Quantize(dtype, Quantization(scale, 3))
    second = d.choice(first, ops.Quantize(dtype, Quantization(0.07, -2)))
    move = d.choice(ops.Transpose((0, 2, 1, 3)), ops.Pad(((0, 0), (1, 1), (0, 0), (0, 0))))
    return d(ops.Dequantize(), d(second, d(move, d(ops.Dequantize(), d(first, x)))))


PATTERNS = [
    *(output_scaling, scaling_after_moves, there_and_back, input_scaling, padding, attention),
    *(softmax, layer_norm, gelu, hard_swish, neutral_arithmetic, repeated_work, broadcast),
    *(packed_scaling, one_dimensional, requantization, expanded_layer_norm),
]
