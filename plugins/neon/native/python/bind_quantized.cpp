#include "python/binding.hpp"
#include "quantized/arg_extreme.hpp"
#include "quantized/elementwise.hpp"
#include "quantized/lstm.hpp"
#include "quantized/pool.hpp"
#include "quantized/resize.hpp"
#include "quantized_conv/conv.hpp"
#include "quantized_conv/depthwise.hpp"
#include "quantized_conv/dynamic.hpp"
#include "quantized_conv/sliding.hpp"
#include "quantized_conv/winograd.hpp"

namespace opdock {
namespace {

/// Packs int8 or uint8 filters.
template <class Weights, class... Options>
std::shared_ptr<Weights> packed(const py::array& weights, const Array<std::int64_t>& zero_points,
                                Options... options) {
  const char kind = weights.dtype().kind();
  if (weights.itemsize() != 1 || (kind != 'i' && kind != 'u')) {
    throw std::invalid_argument("the weights must be int8 or uint8");
  }
  const py::array dense = py::array::ensure(weights, py::array::c_style);
  if (!dense) throw std::bad_alloc();
  const ByteFilters filters{static_cast<const std::uint8_t*>(dense.data()), kind == 'i',
                            image_shape(dense), to_vector(zero_points)};
  return std::make_shared<Weights>(filters, options...);
}

Requantization make_requantization(Encoding input, const Array<std::int32_t>& bias,
                                   const Array<float>& multipliers, Encoding output) {
  return {input, to_vector(bias), to_vector(multipliers), output};
}

/// Each channel's scale times `ratio`, or None if a sum might not fit. One scale may serve all.
py::object plain_multipliers(const Array<std::int32_t>& bias, const Array<float>& scales,
                             double ratio, double largest_product) {
  const Index channels = bias.size(), step = scales.size() > 1;
  if (scales.size() != (step ? channels : 1)) throw std::invalid_argument("the scales do not fit");
  py::array_t<float> multipliers(channels);
  const std::int32_t* starts = bias.data();
  const float* scale = scales.data();
  float* written = multipliers.mutable_data();
  bool fit = true;
  for (Index at = 0; at < channels; ++at, scale += step) {
    fit &= plain_multiplier(starts[at], *scale * ratio, largest_product, written[at]);
  }
  return fit ? py::object(multipliers) : py::none();
}

void bind_quantized_products(py::module_& module) {
  using DenseWeights = std::shared_ptr<QuantizedConvWeights>;
  using PointWeights = std::shared_ptr<QuantizedWinogradWeights>;
  using StripWeights = std::shared_ptr<SlidingWeights>;
  using ChannelWeights = std::shared_ptr<QuantizedDepthwiseWeights>;

  py::class_<Requantization>(module, "Requantization")
      .def(py::init(&make_requantization), py::arg("input"), py::arg("bias"),
           py::arg("multipliers"), py::arg("output"));

  module.def("plain_multipliers", plain_multipliers, py::arg("bias"), py::arg("scales"),
             py::arg("ratio"), py::arg("largest_product"));
  module.attr("LARGEST_SUM") = kLargestBiasedSum;
  module.attr("LARGEST_MULTIPLIER") = kLargestMultiplier;

  py::class_<QuantizedConvWeights, DenseWeights>(module, "QuantizedConvWeights")
      .def(py::init(&packed<QuantizedConvWeights, Index, bool>), py::arg("weights"),
           py::arg("zero_points"), py::arg("groups") = 1, py::arg("dilated") = false);
  def_kernel<QuantizedConvKernel, DenseWeights, Geometry, Requantization>(
      module, "quantized_conv", "weights", "geometry", "requantization");
  def_kernel<PairedConvKernel, DenseWeights, DenseWeights, Geometry, Requantization>(
      module, "paired_conv", "weights", "paired_weights", "geometry", "requantization");
  def_kernel<DynamicProductKernel, DenseWeights, Geometry, ChannelValues<float>,
             ChannelValues<float>, float, float>(module, "dynamic_product", "weights", "geometry",
                                                 "scales", "bias", "low", "high");

  py::class_<QuantizedWinogradWeights, PointWeights>(module, "QuantizedWinogradWeights")
      .def(py::init(&packed<QuantizedWinogradWeights>), py::arg("weights"), py::arg("zero_points"))
      .def_static("suit", &QuantizedWinogradWeights::suit, py::arg("direct"));
  def_kernel<QuantizedWinogradKernel, PointWeights, Geometry, Requantization>(
      module, "quantized_winograd", "weights", "geometry", "requantization");
  def_kernel<CheaperQuantizedConvKernel, PointWeights, DenseWeights, Geometry, Requantization>(
      module, "cheaper_quantized_conv", "weights", "direct_weights", "geometry", "requantization");

  py::class_<QuantizedDepthwiseWeights, ChannelWeights>(module, "QuantizedDepthwiseWeights")
      .def(py::init(&packed<QuantizedDepthwiseWeights>), py::arg("weights"),
           py::arg("zero_points"));
  def_kernel<QuantizedDepthwiseKernel, ChannelWeights, Geometry, Requantization>(
      module, "quantized_depthwise", "weights", "geometry", "requantization");

  py::class_<SlidingWeights, StripWeights>(module, "SlidingWeights")
      .def(py::init(&packed<SlidingWeights>), py::arg("weights"), py::arg("zero_points"));
  module.def("can_slide", &SlidingDepthwiseKernel::suits, py::arg("filters"), py::arg("stride"),
             py::arg("dilation"));
  def_kernel<SlidingDepthwiseKernel, StripWeights, Geometry, Requantization>(
      module, "sliding_depthwise", "weights", "geometry", "requantization");
}

void bind_integer_lstm(py::module_& module) {
  using Scaling = IntegerLstmKernel::Scaling;
  using Factors = std::vector<float>;
  using Bounds = std::array<Index, 2>;
  py::class_<Scaling, std::shared_ptr<Scaling>>(module, "LstmScaling")
      .def(py::init<std::vector<std::int32_t>, Factors, Factors, int, Bounds, float, Bounds>(),
           py::arg("bias"), py::arg("input_factors"), py::arg("hidden_factors"),
           py::arg("cell_bits"), py::arg("cell_bounds"), py::arg("output_factor"),
           py::arg("hidden_bounds"));
  def_kernel<IntegerLstmKernel, Index, Index, RecurrentKernel::Layer, std::shared_ptr<ConvWeights>,
             std::shared_ptr<Scaling>>(module, "integer_lstm", "times", "batch", "layer", "weights",
                                       "scaling");
}

}  // namespace

void bind_quantized(py::module_& module) {
  py::class_<Encoding>(module, "Encoding")
      .def(py::init(&make_encoding), py::arg("scale"), py::arg("zero_point"), py::arg("is_signed"),
           py::arg("low"), py::arg("high"));
  py::class_<WideEncoding>(module, "WideEncoding")
      .def(py::init(&make_wide_encoding), py::arg("scale"), py::arg("zero_point"),
           py::arg("is_signed"));
  module.def("integer_lanes", [] { return quantized_conv_microkernels().lanes; });
  module.def("multiplies_signed_values",
             [] { return quantized_conv_microkernels().signed_values; });
  bind_quantized_products(module);
  bind_integer_lstm(module);

  def_kernel<QuantizeKernel, ImageShape, Encoding>(module, "quantize", "shape", "output");
  def_kernel<DequantizeKernel, ImageShape, Encoding>(module, "dequantize", "shape", "input");
  def_kernel<WideQuantizeKernel, ImageShape, WideEncoding>(module, "quantize_wide", "shape",
                                                           "output");
  def_kernel<WideDequantizeKernel, ImageShape, WideEncoding>(module, "dequantize_wide", "shape",
                                                             "input");
  def_kernel<LookUpKernel, ImageShape, std::string>(module, "look_up", "shape", "table");
  def_kernel<QuantizedBinaryKernel, BinaryOp, Indices, Indices, Index, Encoding, Encoding,
             Encoding>(module, "quantized_binary", "op", "a_shape", "b_shape", "rows", "a", "b",
                       "output");
  def_kernel<QuantizedPoolKernel, Geometry, bool, Encoding, Encoding>(
      module, "quantized_pool", "geometry", "average", "input", "output");
  def_kernel<ByteArgExtremeKernel, ImageShape, bool, bool, Index>(
      module, "byte_arg_extreme", "shape", "is_signed", "greatest", "index_bytes");
  module.attr("MOST_COMPARED_BYTES") = ByteArgExtremeKernel::kMostChannels;
  module.attr("MOST_POOLED_BYTES") = QuantizedPoolKernel::kMostTaps;
  def_kernel<QuantizedResizeKernel, ImageShape, Index, Index, Sampling, Encoding, Encoding>(
      module, "quantized_resize", "shape", "height", "width", "sampling", "input", "output");
}

}  // namespace opdock
