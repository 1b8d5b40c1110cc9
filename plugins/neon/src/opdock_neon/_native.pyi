"""The C++ library. A function that makes a kernel raises `ValueError` if it refuses.

Each kernel's header, under `native/`, says what its arguments mean. An `Enum` here has its
members and nothing else: it cannot be listed, and they have no `name` or `value`.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from opdock import InputError, ModelError

_Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_Ints: TypeAlias = Sequence[int]
_Pair: TypeAlias = tuple[int, int]

class FaultError(InputError): ...
class LoopError(ModelError): ...

def run_if_plain(kernel: Kernel, input: _Array, output: _Array, threads: int, /) -> bool: ...
def active_isa() -> str: ...
def select_isa(name: str) -> None: ...
def supported_isas() -> list[str]: ...
def read_cores(folder: str, allowed: list[int], /) -> tuple[list[int], int]: ...

class Slide:
    def __init__(
        self, size: int = 1, stride: int = 1, dilation: int = 1, padding: int = 0
    ) -> None: ...

class Geometry:
    def __init__(self, input: _Ints, output: _Ints, y: Slide = ..., x: Slide = ...) -> None: ...

class Kernel:
    @property
    def name(self) -> str: ...
    @property
    def window(self) -> tuple[_Pair, _Pair]: ...
    def run(
        self,
        inputs: Sequence[_Array],
        output: _Array,
        threads: int = 1,
        window: tuple[_Pair, _Pair] | None = None,
    ) -> None: ...

class Recipe:
    """What a function that makes a kernel gives instead, if one of the sizes is open."""

    @property
    def sizes(self) -> list[int]: ...

class ChainingRules:
    large_bytes: int
    band_bytes: int
    most_stages: int
    fewest_band_pixels: int
    most_repeated_work: float

class Program:
    def __init__(
        self,
        formulas: Sequence[tuple[str, int, int]],
        steps: Sequence[tuple[Kernel | Recipe | None, _Ints, _Ints, _Ints, _Ints, int, int]],
        buffer_count: int,
        constants: Sequence[_Array],
        threads: int,
        chaining: ChainingRules,
    ) -> None: ...

class BoundProgram:
    def run(self) -> None: ...
    def with_copies(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any: ...

class SizedProgram:
    def __init__(self, program: Program, symbols: _Ints) -> None: ...
    @property
    def scratch_bytes(self) -> int: ...
    @property
    def launches(self) -> list[tuple[str, list[float]]]:
        """The name of each, and the rough cycles of each thread's share."""
    def resized(self, symbols: _Ints) -> SizedProgram: ...
    def bind(self, scratch: _Array, buffers: Sequence[_Array]) -> BoundProgram: ...

class SizedLoop:
    def __init__(self, recipe: Recipe, sizes: _Ints) -> None: ...
    def run(self, inputs: Sequence[_Array]) -> tuple[list[_Array], list[int], bool]: ...

def branch(
    if_true: Program, true_symbols: _Ints, if_false: Program, false_symbols: _Ints
) -> Recipe: ...

_InnerLoop = tuple[Recipe, _Ints, _Ints, Sequence[tuple[int, int]]]

def loop(
    sections: Sequence[tuple[Program, Sequence[_Ints], _Ints, _Ints, _InnerLoop | None]],
    symbols: _Ints,
    next_sizes: _Ints,
    output_sizes: _Ints,
    first_sizes: _Ints,
    first_bytes: _Ints,
    is_in_place: Sequence[bool],
    turns: int,
    turn_limit: tuple[int, str],
    byte_limit: tuple[int, str],
    uneven_rows: str,
) -> Recipe: ...
def sizes(element_size: int, values: _Ints) -> Kernel: ...
def range(element_size: int, count: int) -> Kernel: ...

# Data movement

class PadMode(Enum):
    constant = 0
    reflect = 1
    symmetric = 2
    edge = 3
    wrap = 4

class Coordinates(Enum):
    asymmetric = 0
    half_pixel = 1
    align_corners = 2

class Rounding(Enum):
    floor = 0
    ceil = 1
    half_up = 2
    half_down = 3

class Sampling:
    def __init__(
        self,
        coordinates: Coordinates,
        rounding: Rounding,
        steps: Sequence[float] | None,
        shifts: Sequence[float],
    ) -> None: ...

def transpose(element_size: int, shape: _Ints, axes: _Ints) -> Kernel: ...
def strided_copy(
    element_size: int, input_size: int, offset: int, shape: _Ints, strides: _Ints
) -> Kernel: ...
def pad(shape: _Ints, before: _Ints, after: _Ints, mode: PadMode, fill: bytes) -> Kernel: ...
def resize_nearest(
    element_size: int, input: _Ints, height: int, width: int, sampling: Sampling
) -> Kernel: ...
def repeat_bytes(input: _Ints, times: int) -> Kernel: ...
def concat(rows: int, width: int, part_bytes: _Ints) -> Kernel: ...
def depth_to_space(
    element_size: int,
    input: _Ints,
    output: _Ints,
    block_height: int,
    block_width: int,
    top: int,
    left: int,
) -> Kernel: ...
def gather(
    batch: int,
    outer: int,
    lengths: _Ints,
    item_bytes: int,
    count: int,
    index_size: int,
    from_end: bool,
) -> Kernel: ...
def gather_elements(
    element_size: int, shape: _Ints, index_shape: _Ints, axis: int, index_size: int
) -> Kernel: ...

# Any type

class ElementLoop:
    def __init__(self, op: str, type: str) -> None: ...
    @staticmethod
    def cast(source: str, target: str) -> ElementLoop: ...
    @staticmethod
    def select(element_size: int) -> ElementLoop: ...

class AxisLoop:
    def __init__(self, op: str, type: str) -> None: ...

class RandomSeries:
    def __init__(self, seed: int) -> None: ...

def elementwise(loop: ElementLoop, shape: _Ints, input_shapes: _Ints) -> Kernel: ...
def along_axis(
    loop: AxisLoop, outer: int, length: int, inner: int, reverse: bool, exclusive: bool
) -> Kernel: ...
def plain_matmul(
    is_float: bool,
    element_size: int,
    rows: int,
    depth: int,
    columns: int,
    a_batch: _Ints,
    b_batch: _Ints,
) -> Kernel: ...
def coordinates(shape: _Ints) -> Kernel: ...
def suppression(
    boxes: int, most: int, iou_threshold: float, score_threshold: float, sigma: float
) -> Kernel: ...
def roi_align(
    input: _Ints,
    output: _Ints,
    index_size: int,
    samples: int,
    scale: float,
    half_pixel: bool,
    is_max: bool,
) -> Kernel: ...
def bilinear_sample(input: _Ints, points: int, has_zeros_outside: bool) -> Kernel: ...

MOST_SAMPLED_PIXELS: int

def top_k(
    outer: int, length: int, inner: int, k: int, is_float: bool, largest: bool, nan_is_least: bool
) -> Kernel: ...
def scatter(
    combine: ElementLoop | None,
    element_size: int,
    lengths: _Ints,
    item_size: int,
    count: int,
    index_size: int,
    from_end: bool,
) -> Kernel: ...
def scatter_elements(
    combine: ElementLoop | None,
    element_size: int,
    shape: _Ints,
    index_shape: _Ints,
    axis: int,
    index_size: int,
) -> Kernel: ...
def random(series: RandomSeries | None, count: int, normal: bool) -> Kernel: ...

class LeafCombination(Enum):
    add = 0
    max = 1
    min = 2

class Forest32:
    def __init__(
        self, roots: bytes, nodes: bytes, leaves: bytes, starts: bytes, width: int, columns: int
    ) -> None: ...

class Forest64:
    def __init__(
        self, roots: bytes, nodes: bytes, leaves: bytes, starts: bytes, width: int, columns: int
    ) -> None: ...

def trees32(forest: Forest32, combination: LeafCombination, rows: int, features: int) -> Kernel: ...
def trees64(forest: Forest64, combination: LeafCombination, rows: int, features: int) -> Kernel: ...

# float32

MOST_HALF_PRODUCTS: int

class ActivationKind(Enum):
    none = 0
    clamp = 1
    prelu = 2
    hard_swish = 3

class UnaryOp(Enum):
    clamp = 0
    leaky_relu = 1
    hard_swish = 2
    sigmoid = 3
    tanh = 4
    gelu = 5
    gelu_tanh = 6
    erf = 7
    exp = 8
    sqrt = 9
    rsqrt = 10
    swish = 11
    log = 12
    softplus = 13
    sin = 14
    cos = 15
    tan = 16
    asin = 17
    acos = 18
    atan = 19
    sinh = 20
    cosh = 21
    asinh = 22
    acosh = 23
    atanh = 24
    elu = 25
    abs = 26
    negate = 27
    square = 28
    floor = 29
    ceil = 30
    round = 31
    threshold = 32

class BinaryOp(Enum):
    add = 0
    subtract = 1
    multiply = 2
    divide = 3
    maximum = 4
    minimum = 5
    squared_difference = 6
    prelu = 7
    add_product = 8

class Reduction(Enum):
    sum = 0
    max = 1
    min = 2

class Epilogue:
    def __init__(
        self,
        bias: _Array,
        kind: ActivationKind = ...,
        first: float = 0,
        second: float = 0,
        slopes: _Array | None = None,
        residual_channels: int = 0,
    ) -> None: ...

class ConvWeights:
    def __init__(self, weights: _Array, groups: int = 1, dilated: bool = False) -> None: ...

class WinogradWeights:
    @staticmethod
    def suit(outputs: int, depth: int) -> bool: ...
    def __init__(self, weights: _Array) -> None: ...

class HalfConvWeights:
    def __init__(self, weights: _Array, groups: int = 1, dilated: bool = False) -> None: ...

class HalfDepthwiseWeights:
    FEWEST_CHANNELS: int
    def __init__(self, weights: _Array) -> None: ...
    @staticmethod
    def computed(shape: _Ints) -> HalfDepthwiseWeights: ...

class DepthwiseWeights:
    FEWEST_CHANNELS: int
    def __init__(self, weights: _Array) -> None: ...
    @staticmethod
    def computed(shape: _Ints) -> DepthwiseWeights: ...

def conv(weights: ConvWeights, geometry: Geometry, epilogue: Epilogue) -> Kernel: ...
def winograd(
    weights: WinogradWeights, direct_weights: ConvWeights, geometry: Geometry, epilogue: Epilogue
) -> Kernel: ...
def cheaper_conv(
    weights: WinogradWeights, direct_weights: ConvWeights, geometry: Geometry, epilogue: Epilogue
) -> Kernel: ...
def depthwise(weights: DepthwiseWeights, geometry: Geometry, epilogue: Epilogue) -> Kernel: ...
def has_half_vectors() -> bool: ...
def half_conv(weights: HalfConvWeights, geometry: Geometry, epilogue: Epilogue) -> Kernel: ...
def half_depthwise(
    weights: HalfDepthwiseWeights, geometry: Geometry, epilogue: Epilogue
) -> Kernel: ...
def half_binary(
    op: BinaryOp, a_shape: _Ints, b_shape: _Ints, rows: int, low: float, high: float
) -> Kernel: ...
def half_pool(geometry: Geometry, average: bool, low: float, high: float) -> Kernel: ...
def half_conversion(shape: _Ints, narrows: bool) -> Kernel: ...

class RecurrentLayer:
    def __init__(self, size: int, reverse: bool, has_lengths: bool) -> None: ...

class UnaryFunction:
    def __init__(self, op: UnaryOp, first: float, second: float) -> None: ...

def rnn(
    times: int,
    batch: int,
    layer: RecurrentLayer,
    weights: ConvWeights | PackedWeights,
    nonlinearity: UnaryFunction,
) -> Kernel: ...
def lstm(
    times: int,
    batch: int,
    layer: RecurrentLayer,
    weights: ConvWeights | PackedWeights,
    gate: UnaryFunction,
    candidate: UnaryFunction,
    squash: UnaryFunction,
    cell_clip: float,
) -> Kernel: ...
def gru(
    times: int,
    batch: int,
    layer: RecurrentLayer,
    gate_weights: ConvWeights,
    candidate_weights: ConvWeights,
    candidate_bias: Sequence[float],
    gate: UnaryFunction,
    candidate: UnaryFunction,
    reset_after: bool,
) -> Kernel: ...
def unary(shape: _Ints, op: UnaryOp, first: float, second: float) -> Kernel: ...
def scale_shift(shape: _Ints, channels: int, inner: int, low: float, high: float) -> Kernel: ...
def binary(
    op: BinaryOp, a_shape: _Ints, b_shape: _Ints, rows: int, low: float, high: float
) -> Kernel: ...
def reduce(reduction: Reduction, outer: int, length: int, inner: int, average: bool) -> Kernel: ...
def arg_extreme(reduction: Reduction, shape: _Ints, index_bytes: int) -> Kernel: ...
def pool(geometry: Geometry, average: bool, low: float, high: float) -> Kernel: ...
def log_softmax(shape: _Ints) -> Kernel: ...
def softmax(shape: _Ints, beta: float) -> Kernel: ...
def layer_norm(shape: _Ints, epsilon: float) -> Kernel: ...
def matmul(
    rows: int, depth: int, columns: int, transpose_b: bool, a_batch: _Ints, b_batch: _Ints
) -> Kernel: ...
def resize(input: _Ints, height: int, width: int, sampling: Sampling) -> Kernel: ...

# 8-bit quantized

MOST_COMPARED_BYTES: int
MOST_POOLED_BYTES: int

class WideEncoding:
    def __init__(self, scale: float, zero_point: int, is_signed: bool) -> None: ...

class Encoding:
    def __init__(
        self, scale: float, zero_point: int, is_signed: bool, low: int, high: int
    ) -> None: ...

class Requantization:
    def __init__(
        self, input: Encoding, bias: _Array, multipliers: _Array, output: Encoding
    ) -> None: ...

LARGEST_SUM: float
LARGEST_MULTIPLIER: float

def plain_multipliers(
    bias: _Array, scales: _Array, ratio: float, largest_product: float
) -> _Array | None: ...

class QuantizedConvWeights:
    def __init__(
        self,
        weights: _Array,
        zero_points: _Array,
        groups: int = 1,
        dilated: bool = False,
    ) -> None: ...

class QuantizedWinogradWeights:
    def __init__(self, weights: _Array, zero_points: _Array) -> None: ...
    @staticmethod
    def suit(direct: QuantizedConvWeights) -> bool: ...

class QuantizedDepthwiseWeights:
    def __init__(self, weights: _Array, zero_points: _Array) -> None: ...

class SlidingWeights:
    def __init__(self, weights: _Array, zero_points: _Array) -> None: ...

class LstmScaling:
    def __init__(
        self,
        bias: _Ints,
        input_factors: Sequence[float],
        hidden_factors: Sequence[float],
        cell_bits: int,
        cell_bounds: _Pair,
        output_factor: float,
        hidden_bounds: _Pair,
    ) -> None: ...

def integer_lstm(
    times: int, batch: int, layer: RecurrentLayer, weights: ConvWeights, scaling: LstmScaling
) -> Kernel: ...
def quantized_conv(
    weights: QuantizedConvWeights, geometry: Geometry, requantization: Requantization
) -> Kernel: ...
def quantized_winograd(
    weights: QuantizedWinogradWeights, geometry: Geometry, requantization: Requantization
) -> Kernel: ...
def cheaper_quantized_conv(
    weights: QuantizedWinogradWeights,
    direct_weights: QuantizedConvWeights,
    geometry: Geometry,
    requantization: Requantization,
) -> Kernel: ...
def paired_conv(
    weights: QuantizedConvWeights,
    paired_weights: QuantizedConvWeights,
    geometry: Geometry,
    requantization: Requantization,
) -> Kernel: ...
def integer_lanes() -> int: ...
def multiplies_signed_values() -> bool: ...
def can_slide(filters: Sequence[int], stride: int, dilation: int) -> bool: ...
def sliding_depthwise(
    weights: SlidingWeights, geometry: Geometry, requantization: Requantization
) -> Kernel: ...
def quantized_depthwise(
    weights: QuantizedDepthwiseWeights, geometry: Geometry, requantization: Requantization
) -> Kernel: ...
def dynamic_product(
    weights: QuantizedConvWeights,
    geometry: Geometry,
    scales: _Array,
    bias: _Array,
    low: float,
    high: float,
) -> Kernel: ...
def quantize(shape: _Ints, output: Encoding) -> Kernel: ...
def dequantize(shape: _Ints, input: Encoding) -> Kernel: ...
def quantize_wide(shape: _Ints, output: WideEncoding) -> Kernel: ...
def dequantize_wide(shape: _Ints, input: WideEncoding) -> Kernel: ...
def look_up(shape: _Ints, table: bytes) -> Kernel: ...
def quantized_binary(
    op: BinaryOp,
    a_shape: _Ints,
    b_shape: _Ints,
    rows: int,
    a: Encoding,
    b: Encoding,
    output: Encoding,
) -> Kernel: ...
def byte_arg_extreme(
    shape: Sequence[int], is_signed: bool, greatest: bool, index_bytes: int
) -> Kernel: ...
def quantized_pool(
    geometry: Geometry, average: bool, input: Encoding, output: Encoding
) -> Kernel: ...
def quantized_resize(
    shape: _Ints, height: int, width: int, sampling: Sampling, input: Encoding, output: Encoding
) -> Kernel: ...

PACKED_STEP: int

class PackedWeights:
    def __init__(
        self,
        stored: _Array,
        depth: int,
        bits: int,
        is_signed: bool = False,
        block_size: int = 0,
        scales: _Array = ...,
        zero_points: _Array = ...,
    ) -> None: ...

def narrowed_weights(matrix: _Array) -> PackedWeights | None: ...
def packed_product(
    weights: PackedWeights, rows: int, rounds_input: bool, epilogue: Epilogue
) -> Kernel: ...
def packed_gather(
    rows: int,
    row_bytes: int,
    depth: int,
    bits: int,
    is_signed: bool,
    block_size: int,
    shares_zero_point: bool,
    count: int,
    index_size: int,
) -> Kernel: ...

class ZeroedRows(Enum):
    none = ...
    hidden = ...
    nan = ...

def attention(
    queries: _Ints,
    values: _Ints,
    mask_shape: _Ints,
    has_starts: bool,
    keys_before: int,
    keys_after: int,
    scale: float,
    soft_cap: float,
    zeroed_rows: ZeroedRows,
    cached_keys: _Ints,
    cached_values: _Ints,
    fill: float,
    has_sinks: bool,
) -> Kernel: ...
def rope(shape: _Ints, table_shape: _Ints, interleaved: bool) -> Kernel: ...
def rms_norm(shape: _Ints, epsilon: float) -> Kernel: ...
