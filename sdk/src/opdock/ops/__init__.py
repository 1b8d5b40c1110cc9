"""The operator set. Each class is the type of `node.attrs` for the operator of its name.

A family is imported when one of its names is first used, since a model needs few of them. So code
that runs in every load should not mention a rare operator. Type checkers read `__init__.pyi`.
"""

from importlib import import_module

_NAMES_BY_FAMILY = {
    "activation": "Activation",
    "attention": "Attention Rope",
    "binary": "Add Div FloorDiv Maximum Minimum Mod Mul Pow PRelu SquaredDifference Sub",
    "complex": "Imag Real",
    "control": "If While",
    "conversion": "Bitcast Cast Dequantize Quantize",
    "convolution": "Conv2D DepthwiseConv2D TransposeConv2D",
    "custom": "Custom",
    "detection": "DetectionPostProcess",
    "dynamic_quantization": "DynamicConv2D DynamicFullyConnected",
    "fourier": "Fft Rfft",
    "hybrid": "HybridConv2D HybridLstm HybridRnn",
    "indexing": "Gather GatherElements GatherNd ScatterElements ScatterNd",
    "logic": (
        "And Equal Greater GreaterEqual Less LessEqual Not NotEqual Or Select ShiftLeft "
        "ShiftRight Xor"
    ),
    "matrix": "BatchMatMul FullyConnected",
    "movement": "Concat Pad Reshape Slice Tile Transpose",
    "normalization": "LayerNorm LogSoftmax RmsNorm Softmax",
    "packed": "PackedFullyConnected PackedGather pack_codes unpack_codes",
    "permute": "Permute",
    "pooling": "AveragePool2D MaxPool2D",
    "random": "Random",
    "recurrent": "Gru Lstm Nonlinearity Rnn",
    "reduction": "CumProd CumSum Mean ReduceMax ReduceMin ReduceProd Sum",
    "regions": "BilinearSample RoiAlign",
    "resize": "Resize",
    "search": "ArgMax ArgMin NonMaxSuppression NonZero TopK Unique",
    "sizes": "Range Sizes",
    "trees": "TreeEnsemble",
    "trigonometry": "Acos Acosh Asin Asinh Atan Atan2 Atanh Cos Cosh Sin Sinh Tan",
    "unary": (
        "Abs Ceil Clip Elu Erf Exp Floor Gelu HardSwish LeakyRelu Log Neg Relu Round Rsqrt "
        "Sigmoid Sign Softplus Sqrt Tanh"
    ),
}
_FAMILIES = {name: family for family, names in _NAMES_BY_FAMILY.items() for name in names.split()}

__all__ = sorted(_FAMILIES)


def __getattr__(name: str) -> object:
    if name not in _FAMILIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_FAMILIES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
