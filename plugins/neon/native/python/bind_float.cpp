#include "core/isa.hpp"
#include "float/arg_extreme.hpp"
#include "float/conv.hpp"
#include "float/depthwise.hpp"
#include "float/elementwise.hpp"
#include "float/matmul.hpp"
#include "float/normalize.hpp"
#include "float/pool.hpp"
#include "float/recurrent.hpp"
#include "float/reduce.hpp"
#include "float/resize.hpp"
#include "float/winograd.hpp"
#include "half/convert.hpp"
#include "python/binding.hpp"

namespace opdock {

namespace {

Filters as_filters(const Array<float>& weights) { return {weights.data(), image_shape(weights)}; }

Epilogue make_epilogue(const Array<float>& bias, ActivationKind kind, float first, float second,
                       const std::optional<Array<float>>& slopes, Index residual_channels) {
  return {to_vector(bias),
          {kind, first, second},
          slopes ? to_vector(*slopes) : std::vector<float>{},
          residual_channels};
}

/// What both precisions have. The names of classes start with `class_prefix`, and others with
/// `prefix`.
template <class T>
void bind_precision(py::module_& module, const std::string& class_prefix,
                    const std::string& prefix) {
  using Dense = BasicConvWeights<T>;
  py::class_<Dense, std::shared_ptr<Dense>>(module, (class_prefix + "ConvWeights").c_str())
      .def(py::init([](const Array<float>& weights, Index groups, bool dilated) {
             return std::make_shared<Dense>(as_filters(weights), groups, dilated);
           }),
           py::arg("weights"), py::arg("groups") = 1, py::arg("dilated") = false);
  def_kernel<BasicConvKernel<T>, std::shared_ptr<Dense>, Geometry, Epilogue>(
      module, (prefix + "conv").c_str(), "weights", "geometry", "epilogue");

  using Depthwise = BasicDepthwiseWeights<T>;
  py::class_<Depthwise, std::shared_ptr<Depthwise>>(module,
                                                    (class_prefix + "DepthwiseWeights").c_str())
      .def(py::init([](const Array<float>& weights) {
             return std::make_shared<Depthwise>(as_filters(weights));
           }),
           py::arg("weights"))
      .def_static(
          "computed", [](const ImageShape& shape) { return std::make_shared<Depthwise>(shape); },
          py::arg("shape"))
      .attr("FEWEST_CHANNELS") = Depthwise::kFewestChannels;
  def_kernel<BasicDepthwiseKernel<T>, std::shared_ptr<Depthwise>, Geometry, Epilogue>(
      module, (prefix + "depthwise").c_str(), "weights", "geometry", "epilogue");

  def_kernel<BasicBinaryKernel<T>, BinaryOp, Indices, Indices, Index, float, float>(
      module, (prefix + "binary").c_str(), "op", "a_shape", "b_shape", "rows", "low", "high");
  def_kernel<BasicPoolKernel<T>, Geometry, bool, float, float>(
      module, (prefix + "pool").c_str(), "geometry", "average", "low", "high");
}

void bind_float_convolutions(py::module_& module) {
  def_enum<ActivationKind>(module, "ActivationKind", {"none", "clamp", "prelu", "hard_swish"});
  py::class_<Epilogue>(module, "Epilogue")
      .def(py::init(&make_epilogue), py::arg("bias"), py::arg("kind") = ActivationKind::none,
           py::arg("first") = 0, py::arg("second") = 0, py::arg("slopes") = py::none(),
           py::arg("residual_channels") = 0);

  py::class_<WinogradWeights, std::shared_ptr<WinogradWeights>>(module, "WinogradWeights")
      .def(py::init([](const Array<float>& weights) {
             return std::make_shared<WinogradWeights>(as_filters(weights));
           }),
           py::arg("weights"))
      .def_static("suit", &WinogradWeights::suit, py::arg("outputs"), py::arg("depth"));
  def_kernel<WinogradKernel, std::shared_ptr<WinogradWeights>, std::shared_ptr<ConvWeights>,
             Geometry, Epilogue>(module, "winograd", "weights", "direct_weights", "geometry",
                                 "epilogue");
  def_kernel<CheaperConvKernel, std::shared_ptr<WinogradWeights>, std::shared_ptr<ConvWeights>,
             Geometry, Epilogue>(module, "cheaper_conv", "weights", "direct_weights", "geometry",
                                 "epilogue");
}

void bind_recurrent(py::module_& module) {
  using Layer = RecurrentKernel::Layer;
  using Weights = std::shared_ptr<ConvWeights>;
  using AnyWeights = RecurrentKernel::AnyWeights;
  using Function = UnaryFunction;
  py::class_<Layer>(module, "RecurrentLayer")
      .def(py::init<Index, bool, bool>(), py::arg("size"), py::arg("reverse"),
           py::arg("has_lengths"));
  py::class_<Function>(module, "UnaryFunction")
      .def(py::init<UnaryOp, float, float>(), py::arg("op"), py::arg("first"), py::arg("second"));
  def_kernel<RnnKernel, Index, Index, Layer, AnyWeights, Function>(
      module, "rnn", "times", "batch", "layer", "weights", "nonlinearity");
  def_kernel<LstmKernel, Index, Index, Layer, AnyWeights, Function, Function, Function, float>(
      module, "lstm", "times", "batch", "layer", "weights", "gate", "candidate", "squash",
      "cell_clip");
  def_kernel<GruKernel, Index, Index, Layer, Weights, Weights, std::vector<float>, Function,
             Function, bool>(module, "gru", "times", "batch", "layer", "gate_weights",
                             "candidate_weights", "candidate_bias", "gate", "candidate",
                             "reset_after");
}

}  // namespace

void bind_float(py::module_& module) {
  bind_precision<float>(module, "", "");
  bind_precision<Half>(module, "Half", "half_");
  def_kernel<HalfConversionKernel, ImageShape, bool>(module, "half_conversion", "shape", "narrows");
  module.def("has_half_vectors", has_half_vectors);
  module.attr("MOST_HALF_PRODUCTS") = kMostHalfProducts;
  bind_float_convolutions(module);
  bind_recurrent(module);

  def_enum<UnaryOp>(
      module, "UnaryOp",
      {"clamp",  "leaky_relu", "hard_swish", "sigmoid", "tanh",     "gelu", "gelu_tanh",
       "erf",    "exp",        "sqrt",       "rsqrt",   "swish",    "log",  "softplus",
       "sin",    "cos",        "tan",        "asin",    "acos",     "atan", "sinh",
       "cosh",   "asinh",      "acosh",      "atanh",   "elu",      "abs",  "negate",
       "square", "floor",      "ceil",       "round",   "threshold"});
  def_kernel<UnaryKernel, ImageShape, UnaryOp, float, float>(module, "unary", "shape", "op",
                                                             "first", "second");
  def_kernel<ScaleShiftKernel, ImageShape, Index, Index, float, float>(
      module, "scale_shift", "shape", "channels", "inner", "low", "high");
  def_enum<BinaryOp>(module, "BinaryOp",
                     {"add", "subtract", "multiply", "divide", "maximum", "minimum",
                      "squared_difference", "prelu", "add_product"});
  def_enum<Reduction>(module, "Reduction", {"sum", "max", "min"});
  def_kernel<ReduceKernel, Reduction, Index, Index, Index, bool>(
      module, "reduce", "reduction", "outer", "length", "inner", "average");
  def_kernel<ArgExtremeKernel, Reduction, ImageShape, Index>(module, "arg_extreme", "reduction",
                                                             "shape", "index_bytes");

  def_kernel<SoftmaxKernel, ImageShape, float>(module, "softmax", "shape", "beta");
  def_kernel<LogSoftmaxKernel, ImageShape>(module, "log_softmax", "shape");
  def_kernel<LayerNormKernel, ImageShape, float>(module, "layer_norm", "shape", "epsilon");
  def_kernel<RmsNormKernel, ImageShape, float>(module, "rms_norm", "shape", "epsilon");
  def_kernel<MatMulKernel, Index, Index, Index, bool, Indices, Indices>(
      module, "matmul", "rows", "depth", "columns", "transpose_b", "a_batch", "b_batch");
  def_kernel<ResizeKernel, ImageShape, Index, Index, Sampling>(module, "resize", "input", "height",
                                                               "width", "sampling");
}

}  // namespace opdock
