"""Taking tensors apart, and putting them together."""

from collections.abc import Sequence

from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.sizes import greatest, is_positive, least, length, sliced, span
from opdock.ops.checks import checked_axis, none_negative, require


def _joined(g: TfliteWriter, parts: Sequence[Operand], axis: int) -> Operand:
    """The one move of data for which the format requantizes, and only in 8 bits."""
    require(None not in parts, "an input is absent")
    target = g.output.quantization
    alike = [
        g.requantize(x, target)
        if x.quantization and target and x.dtype.itemsize == 1
        else g.like_output(x)
        for x in parts
    ]
    return g.concat(alike, checked_axis(axis, parts[0].rank))


@builtin("CONCATENATION", "ConcatenationOptions")
def concatenation(g: TfliteWriter, first: Operand, *others: Operand) -> Operand:
    return g.activate(_joined(g, (first, *others), g.options.axis))


@builtin("PACK", "PackOptions")
def pack(g: TfliteWriter, first: Operand, *others: Operand) -> Operand:
    axis = g.options.axis
    return _joined(g, [g.unsqueeze(x, axis) for x in (first, *others)], axis)


def _parts(g: TfliteWriter, x: Operand, axis: int, sizes: Sequence[int]) -> list[Operand]:
    fits = len(sizes) == len(g.outputs) and none_negative(sizes) and sum(sizes) == x.shape[axis]
    require(fits, f"axis {axis} of {x} does not split into {len(g.outputs)} part(s) of {sizes}")
    return g.split(x, axis, sizes)


@builtin("UNPACK", "UnpackOptions")
def unpack(g: TfliteWriter, x: Operand) -> list[Operand]:
    axis = checked_axis(g.options.axis, x.rank)
    return [g.squeeze(part, axis) for part in _parts(g, x, axis, [1] * len(g.outputs))]


@builtin("SPLIT", "SplitOptions")
def split(g: TfliteWriter, along: Operand, x: Operand) -> list[Operand]:
    axis, count = checked_axis(g.integer(along), x.rank), len(g.outputs)
    return _parts(g, x, axis, [x.shape[axis] // count] * count)


@builtin("SPLIT_V", "SplitVOptions")
def split_v(g: TfliteWriter, x: Operand, lengths: Operand, along: Operand) -> list[Operand]:
    axis, sizes = checked_axis(g.integer(along), x.rank), g.integers(lengths)
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[axis] - sum(sizes) - 1
    return _parts(g, x, axis, sizes)


@builtin("SLICE")
def slice_(g: TfliteWriter, x: Operand, begin: Operand, size: Operand) -> Operand:
    starts, sizes = g.integers(begin), g.integers(size)
    fits = len(starts) == len(sizes) == x.rank and all(count >= -1 for count in sizes)
    require(fits, f"a slice of {sizes} from {starts} does not fit {x}")
    ranges = [
        span(start, greatest(whole - start, 0) if count == -1 else count)
        for start, count, whole in zip(starts, sizes, x.shape, strict=True)
    ]
    return g.slice(x, dict(enumerate(ranges)))


@builtin("STRIDED_SLICE", "StridedSliceOptions")
def strided_slice(
    g: TfliteWriter, x: Operand, begin: Operand, end: Operand, step: Operand
) -> Operand:
    """The three vectors and the masks spell a Python index, one entry for each of its items."""
    options = g.options
    starts, stops, steps = g.integers(begin), g.integers(end), g.integers(step)
    require(len(starts) == len(stops) == len(steps), "begin, end and strides differ in length")
    unnamed = options.ellipsis_mask | options.new_axis_mask
    named = sum(not unnamed >> position & 1 for position in range(len(starts)))
    require(named <= x.rank, f"{named} ranges do not fit {x}")
    ranges: list[range] = []
    shape: list[int] = []

    def keep_whole(count: int) -> None:
        sizes = x.shape[len(ranges) :][:count]
        ranges.extend(span(0, size) for size in sizes)
        shape.extend(sizes)

    for position, (start, stop, stride) in enumerate(zip(starts, stops, steps, strict=True)):
        bit = 1 << position
        if options.ellipsis_mask & bit:
            keep_whole(x.rank - named)
        elif options.new_axis_mask & bit:
            shape.append(1)
        else:
            require(stride, "a stride must not be zero")
            size = x.shape[len(ranges)]
            first = None if options.begin_mask & bit else start
            if options.shrink_axis_mask & bit:
                problem = f"the index {start} is out of range for axis {len(ranges)} of {x}"
                index = 0 if first is None else first
                require(-size <= index < size, problem)
                ranges.append(span(index + size * is_positive(-index), 1))
                continue
            if options.end_mask & bit:
                ranges.append(sliced(size, first, None, stride))
            elif options.offset:  # the end is a distance from the first index that is taken
                rest = sliced(size, first, None, stride)
                count = least(length(rest), greatest(-(-stop // stride), 0))
                ranges.append(span(rest.start, count, stride))
            else:
                ranges.append(sliced(size, first, stop, stride))
            shape.append(length(ranges[-1]))
    keep_whole(x.rank)
    return g.reshape(g.slice(x, dict(enumerate(ranges))), shape)


@builtin("REVERSE_V2")
def reverse(g: TfliteWriter, x: Operand, axes: Operand) -> Operand:
    flipped = {checked_axis(axis, x.rank) for axis in g.integers(axes)}
    return g.slice(x, {axis: sliced(x.shape[axis], step=-1) for axis in flipped})
