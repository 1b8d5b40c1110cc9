"""Random ONNX programs of nested loops and branches, whose sizes and counters feed each other.

Every tensor is a matrix of three columns with at least one row, and no integer is negative. So each
program is valid for every input.
"""

import itertools

from support.arrays import noise
from support.onnx_oracle import model

CONSTANTS = {"c0": 0, "c1": 1, "c2": 2, "c5": 5, "rows": [0], "far": [1 << 62], "yes": True}
DEEPEST = 2


class Scope:
    """Writes the nodes of one graph. It sees the values of the graphs around it."""

    def __init__(self, rng, matrices, integers, depth=0, names=None):
        self.rng, self.depth, self.names = rng, depth, names or itertools.count()
        self.matrices, self.integers, self.lines = list(matrices), list(integers), []

    def name(self):
        return f"t{next(self.names)}"

    def op(self, op, *inputs):
        self.lines.append(f"{(name := self.name())} = {op}({', '.join(inputs)})")
        return name

    def matrix(self):
        return self.rng.choice(self.matrices[-3:] + self.matrices)

    def integer(self):
        return self.rng.choice(self.integers[-3:] + self.integers)

    def inner(self, matrices=(), integers=()):
        seen = [*self.matrices, *matrices], [*self.integers, *integers]
        return Scope(self.rng, *seen, self.depth + 1, self.names)

    def length(self, x):
        return self.op("Gather", self.op("Shape", x), "c0")

    def position_in(self, x):
        return self.op("Unsqueeze", self.op("Mod", self.integer(), self.length(x)), "rows")

    def condition(self):
        if self.rng.random() < 0.6:
            return self.op(self.rng.choice(["Less", "Equal"]), self.integer(), self.integer())
        return self.op("Less", self.op("ReduceMin<keepdims = 0>", self.matrix()), "level")

    def changed(self, x):
        match self.rng.randrange(9):
            case 0:
                return self.op("Concat<axis = 0>", x, self.rng.choice(["row", "x"]))
            case 1:
                return self.op("Slice", x, self.position_in(x), "far", "rows")
            case 2:
                return self.op("Gather", x, self.position_in(x))
            case 3:
                return self.op("Add", x, self.op("ReduceMean", self.matrix(), "rows"))
            case 4:
                return self.op("Sub", x, self.op("Cast<to = 1>", self.integer()))
            case 5:
                start = self.op("Unsqueeze", self.integer(), "rows")
                window = self.op("Slice", self.matrix(), start, self.op("Add", start, "c2"), "rows")
                return self.op("Add", x, self.op("ReduceSum", window, "rows"))
            case 6:
                index = self.op("Unsqueeze", self.position_in(x), "rows")
                return self.op("ScatterND", x, index, self.op("ReduceMean", self.matrix(), "rows"))
        return self.op("Neg", x)

    def stepped(self, n):
        if self.rng.random() < 0.5:
            return self.op("Add", n, self.rng.choice(["c1", "c2", "k"]))
        return self.op("Mod", self.op("Add", n, self.integer()), "c5")

    def fill(self, count):
        for _ in range(count):
            match self.rng.randrange(-1, 8 if self.depth < DEEPEST else 4):
                case -1:
                    column = self.op("ArgMax<axis = 1, keepdims = 0>", self.matrix())
                    self.integers.append(self.op("Gather", column, "c0"))
                case 0 | 1:
                    self.matrices.append(self.changed(self.matrix()))
                case 2:
                    self.integers.append(self.stepped(self.integer()))
                case 3:
                    self.integers.append(self.length(self.matrix()))
                case 4:
                    self.branch()
                case _:
                    self.loop()

    def graph(self, inputs, outputs):
        """`outputs` has the type and the value of each."""
        typed = [f"{kind} {self.op('Identity', value)}" for kind, value in outputs]
        return f"{self.name()} ({', '.join(inputs)}) => ({', '.join(typed)}) {{ {self} }}"

    def control(self, text):
        x, n = self.name(), self.name()
        self.lines.append(f"{x}, {n} = {text}")
        self.matrices.append(x)
        self.integers.append(n)

    def branch(self):
        sides = []
        for side in self.inner(), self.inner():
            side.fill(self.rng.randrange(3))
            sides.append(
                side.graph([], [("float[?, 3]", side.matrix()), ("int64", side.integer())])
            )
        self.control(f"If({self.condition()}) <then_branch = {sides[0]}, else_branch = {sides[1]}>")

    def loop(self):
        turn, going, x, n = (self.name() for _ in range(4))
        body = self.inner([x], [n, turn])
        body.fill(self.rng.randrange(3))
        outputs = [
            ("bool", body.condition() if self.rng.random() < 0.3 else going),
            ("float[?, 3]", self.rng.choice([x, body.matrix(), body.changed(x), body.changed(x)])),
            ("int64", self.rng.choice([n, body.integer(), body.stepped(n)])),
        ]
        inputs = [f"int64 {turn}", f"bool {going}", f"float[?, 3] {x}", f"int64 {n}"]
        turns = self.op("Min", self.integer(), "c5")
        given = f"{turns}, yes, {self.matrix()}, {self.integer()}"
        self.control(f"Loop({given}) <body = {body.graph(inputs, outputs)}>")

    def __str__(self):
        return "\n".join(self.lines)


def random_program(rng):
    """Its inputs are a matrix and an integer that is not negative."""
    scope = Scope(rng, ["row", "x"], ["c0", "c2", "c5", "k"])
    scope.fill(rng.randrange(2))
    scope.loop()
    scope.fill(rng.randrange(2))
    results = f"y = Identity({scope.matrices[-1]}) m = Identity({scope.integer()})"
    text = f"(float[n, 3] x, int64 k) => (float[?, 3] y, int64 m) {{ {scope} {results} }}"
    return model(text, row=noise(1, 3, seed=7), level=-0.913, **CONSTANTS)
