"""Einsum, as sums, transpositions and matrix products from left to right."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import broadcast, require

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    x: Operand
    labels: list[str]
    """A letter for each axis, or for one of the ellipsis its distance from the last of those."""

    def sizes(self, labels: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.x.shape[self.labels.index(label)] for label in labels)

    def ordered(self, g: Writer, labels: Sequence[str]) -> Operand:
        return g.transpose(self.x, map(self.labels.index, labels))


@lowers("Einsum")
def einsum(g: Writer, *inputs: Operand, equation: str) -> Operand:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(inputs), f"the equation {equation!r} does not fit the inputs")
    terms = [_Term(x, _labels(text, x.rank)) for x, text in zip(inputs, texts, strict=True)]
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        once = (label for label, count in counts.items() if count == 1 and label.isalpha())
        right = "..." + "".join(sorted(once))
    unnamed = sum(label.isdigit() for label in counts) if "..." in right else 0
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    is_sound = len(set(output)) == len(output) and counts.keys() >= set(output)
    require(is_sound, f"the output of {equation!r} repeats a letter, or has a new one")

    result, *pending = (_diagonal(g, term) for term in terms)
    while pending:
        other = pending.pop(0)
        needed = {*output, *(label for term in pending for label in term.labels)}
        a = _summed(g, result, needed.union(other.labels))
        result = _product(g, a, _summed(g, other, needed.union(a.labels)), needed)
    return _summed(g, result, output).ordered(g, output)


def _labels(text: str, rank: int) -> list[str]:
    match = _TERM.fullmatch(text)
    before, dots, after = match.groups() if match else ("", "", "")
    unnamed = rank - len(before + after)
    require(match and (unnamed >= 0 if dots else not unnamed), f"{text!r} does not fit rank {rank}")
    return [*before, *map(str, reversed(range(unnamed))), *after]


def _diagonal(g: Writer, term: _Term) -> _Term:
    """`term` with each label once."""
    x, labels = term.x, list(term.labels)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        for _ in range(2):
            x = g.move_axis(x, labels.index(repeated[0]), -1)
            labels.remove(repeated[0])
        *others, size, other_size = x.shape
        require(size == other_size, f"the axes {repeated[0]!r} of {term.x} differ in size")
        x = g.slice(g.reshape(x, (*others, size * size)), {-1: range(0, size * size, size + 1)})
        labels.append(repeated[0])
    return _Term(x, labels)


def _summed(g: Writer, term: _Term, kept: Collection[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    if not axes:
        return term
    labels = [label for label in term.labels if label in kept]
    return _Term(g.squeeze(g.op(ops.Sum(axes), term.x), *axes), labels)


def _product(g: Writer, a: _Term, b: _Term, needed: Collection[str]) -> _Term:
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    depths = broadcast(a.sizes(inner), b.sizes(inner))
    matrices, outer_labels = [], []
    outer_sizes: list[int] = []
    for term in a, b:
        own = [label for label in term.labels if label not in shared]
        x = g.expand(term.ordered(g, batch + own + inner), term.sizes(batch + own) + depths)
        shape = (*term.sizes(batch), math.prod(term.sizes(own)), math.prod(depths))
        matrices.append(g.reshape(x, shape))
        outer_labels += own
        outer_sizes += term.sizes(own)
    y = g.op(ops.BatchMatMul(transpose_b=True), *matrices)
    return _Term(g.reshape(y, (*y.shape[:-2], *outer_sizes)), batch + outer_labels)
