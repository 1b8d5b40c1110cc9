"""The layout law: where a node runs never changes the result beyond rounding."""

import numpy as np
from hypothesis import strategies as st

from opdock import ops
from opdock.testing import load_graph


class RandomGraph:
    """Writes the same seeded graph each time it is called. Sizes of 1 and equal sizes abound."""

    def __init__(self, seed, length, layout):
        self.seed, self.length, self.layout = seed, length, layout

    def __call__(self, graph, x):
        self.graph, self.random = graph, np.random.default_rng(self.seed)
        self.values = [x]
        moves = [self.convolve, self.convolve, self.relu, self.scale, self.add, self.concat]
        moves += [self.pad, self.slice, self.mean, self.softmax, self.transpose, self.reshape]
        for _ in range(self.length):
            self.values.append(self.pick(moves)(self.pick(self.values[-3:])))
        return [self.values[-1], self.pick(self.values), self.pick(self.values)]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def constant(self, shape):
        return self.graph.constant(self.random.uniform(-0.5, 0.5, shape), np.float32)

    def convolve(self, x):
        outputs, window = self.pick([1, 2, 5]), (self.pick([1, 3]), self.pick([1, 2]))
        if self.layout == "NHWC":
            weights = self.constant((outputs, *window, x.shape[3]))
        else:
            weights = self.constant((outputs, x.shape[1], *window))
        attrs = ops.Conv2D(pads=((1, 1), (0, 1)))
        return self.graph.add(attrs, x, weights, self.pick([None, self.constant(outputs)]))

    def relu(self, x):
        return self.graph.add(ops.Relu(), x)

    def scale(self, x):
        shape = [self.pick([1, size]) for size in x.shape][self.random.integers(5) :]
        return self.graph.add(ops.Mul(), x, self.constant(shape))

    def add(self, x):
        def broadcasts(y):
            return all(size in (1, own) for size, own in zip(y.shape, x.shape, strict=True))

        other = self.pick([y for y in self.values if broadcasts(y)])
        if other.shape[0] == 1 and self.pick([True, False]):
            other = self.graph.add(ops.Reshape(other.shape[1:]), other)
        return self.graph.add(ops.Add(), other, x)

    def concat(self, x):
        other = self.pick([y for y in self.values if y.shape == x.shape])
        return self.graph.add(ops.Concat(self.pick(range(-4, 4))), x, other)

    def pad(self, x):
        pads = tuple((self.pick([0, 0, 1]), self.pick([0, 0, 2])) for _ in x.shape)
        return self.graph.add(ops.Pad(pads, value=self.pick([0, 0.5])), x)

    def slice(self, x):
        ranges = [range(self.pick(range(size)), size, self.pick([1, 2])) for size in x.shape]
        return self.graph.add(ops.Slice(tuple(ranges)), x)

    def mean(self, x):
        return self.graph.add(ops.Mean((self.pick(range(4)), self.pick(range(4)))), x)

    def softmax(self, x):
        return self.graph.add(ops.Softmax(self.pick(range(4))), x)

    def transpose(self, x):
        shuffled = tuple(self.random.permutation(4).tolist())
        return self.graph.add(ops.Transpose(self.pick([(0, 3, 1, 2), (0, 2, 3, 1), shuffled])), x)

    def reshape(self, x):
        return self.graph.add(ops.Reshape(tuple(self.random.permutation(x.shape).tolist())), x)


def check_layout_law(data, backends, judge, config=None):
    """Draw a graph and split it among `backends`, each of which takes all its operators."""
    layout = data.draw(st.sampled_from(["NHWC", "NCHW"]), label="layout")
    seed, length = (
        data.draw(st.integers(0, 2**32), label="seed"),
        data.draw(st.integers(1, 9), label="length"),
    )
    shape = data.draw(st.tuples(*[st.integers(1, 4)] * 4), label="shape")
    build = RandomGraph(seed, length, layout)
    judged = load_graph(build, [np.zeros(shape, np.float32)], [judge], layout=layout)

    ids = st.sampled_from([getattr(backend, "id", backend) for backend in backends])
    names = [step.name for step in judged.plan.steps if " to " not in step.name]
    placement = {name: data.draw(ids, label=name) for name in names}
    config = {**(config or {}), "placement": {"nodes": placement}}
    split = load_graph(build, judged.inputs, backends, config=config, layout=layout)

    for run in range(2):
        x = np.random.default_rng(run).uniform(-1, 1, shape).astype(np.float32)
        for got, expected in zip(split.run(x).values(), judged.run(x).values(), strict=True):
            assert got.shape == expected.shape
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)
