#include "generic/along_axis.hpp"
#include "generic/coordinates.hpp"
#include "generic/detection.hpp"
#include "generic/elementwise.hpp"
#include "generic/matmul.hpp"
#include "generic/random.hpp"
#include "generic/sampling.hpp"
#include "generic/scatter.hpp"
#include "generic/sizes.hpp"
#include "generic/top_k.hpp"
#include "python/binding.hpp"

namespace opdock {

void bind_generic(py::module_& module) {
  py::class_<ElementLoop>(module, "ElementLoop")
      .def(py::init(&function_loop), py::arg("op"), py::arg("type"))
      .def_static("cast", &cast_loop, py::arg("source"), py::arg("target"))
      .def_static("select", &select_loop, py::arg("element_size"));
  def_kernel<ElementwiseKernel, ElementLoop, Indices, Indices>(module, "elementwise", "loop",
                                                               "shape", "input_shapes");

  py::class_<AxisLoop>(module, "AxisLoop")
      .def(py::init(&axis_loop), py::arg("op"), py::arg("type"));
  def_kernel<AlongAxisKernel, AxisLoop, Index, Index, Index, bool, bool>(
      module, "along_axis", "loop", "outer", "length", "inner", "reverse", "exclusive");
  def_kernel<PlainMatMulKernel, bool, Index, Index, Index, Index, Indices, Indices>(
      module, "plain_matmul", "is_float", "element_size", "rows", "depth", "columns", "a_batch",
      "b_batch");
  def_kernel<CoordinatesKernel, Indices>(module, "coordinates", "shape");
  def_kernel<TopKKernel, Index, Index, Index, Index, bool, bool, bool>(
      module, "top_k", "outer", "length", "inner", "k", "is_float", "largest", "nan_is_least");

  def_kernel<SuppressionKernel, Index, Index, float, float, float>(
      module, "suppression", "boxes", "most", "iou_threshold", "score_threshold", "sigma");
  def_kernel<RoiAlignKernel, ImageShape, ImageShape, Index, Index, float, bool, bool>(
      module, "roi_align", "input", "output", "index_size", "samples", "scale", "half_pixel",
      "is_max");
  def_kernel<BilinearSampleKernel, ImageShape, Index, bool>(module, "bilinear_sample", "input",
                                                            "points", "has_zeros_outside");
  module.attr("MOST_SAMPLED_PIXELS") = BilinearSampleKernel::kMostPixels;

  using Combine = std::optional<ElementLoop>;
  def_kernel<ScatterItemsKernel, Combine, Index, Indices, Index, Index, Index, bool>(
      module, "scatter", "combine", "element_size", "lengths", "item_size", "count", "index_size",
      "from_end");
  def_kernel<ScatterElementsKernel, Combine, Index, Indices, Indices, Index, Index>(
      module, "scatter_elements", "combine", "element_size", "shape", "index_shape", "axis",
      "index_size");

  def_kernel<SizesKernel, Index, Indices>(module, "sizes", "element_size", "values");
  def_kernel<RangeKernel, Index, Index>(module, "range", "element_size", "count");

  using Series = std::shared_ptr<RandomSeries>;
  py::class_<RandomSeries, Series>(module, "RandomSeries")
      .def(py::init<std::uint64_t>(), py::arg("seed"));
  def_kernel<RandomKernel, Series, Index, bool>(module, "random", "series", "count", "normal");
}

}  // namespace opdock
