#include "movement/concat.hpp"
#include "movement/depth_to_space.hpp"
#include "movement/gather.hpp"
#include "movement/remappings.hpp"
#include "movement/strided_copy.hpp"
#include "movement/transpose.hpp"
#include "python/binding.hpp"

namespace opdock {

namespace {

void bind_remappings(py::module_& module) {
  def_enum<PadKernel::Mode>(module, "PadMode",
                            {"constant", "reflect", "symmetric", "edge", "wrap"});
  def_kernel<PadKernel, Indices, Indices, Indices, PadKernel::Mode, std::string>(
      module, "pad", "shape", "before", "after", "mode", "fill");

  using Pair = std::array<float, 2>;
  def_enum<Sampling::Coordinates>(module, "Coordinates",
                                  {"asymmetric", "half_pixel", "align_corners"});
  def_enum<Sampling::Rounding>(module, "Rounding", {"floor", "ceil", "half_up", "half_down"});
  py::class_<Sampling>(module, "Sampling")
      .def(py::init<Sampling::Coordinates, Sampling::Rounding, std::optional<Pair>, Pair>(),
           py::arg("coordinates"), py::arg("rounding"), py::arg("steps"), py::arg("shifts"));
  def_kernel<ResizeNearestKernel, Index, ImageShape, Index, Index, Sampling>(
      module, "resize_nearest", "element_size", "input", "height", "width", "sampling");

  def_kernel<RepeatBytesKernel, ImageShape, Index>(module, "repeat_bytes", "input", "times");
}

}  // namespace

void bind_movement(py::module_& module) {
  bind_remappings(module);
  def_kernel<PermuteKernel, Index, Indices, Indices>(module, "transpose", "element_size", "shape",
                                                     "axes");
  def_kernel<StridedCopyKernel, Index, Index, Index, Indices, Indices>(
      module, "strided_copy", "element_size", "input_size", "offset", "shape", "strides");
  def_kernel<ConcatKernel, Index, Index, Indices>(module, "concat", "rows", "width", "part_bytes");
  def_kernel<DepthToSpaceKernel, Index, ImageShape, ImageShape, Index, Index, Index, Index>(
      module, "depth_to_space", "element_size", "input", "output", "block_height", "block_width",
      "top", "left");
  def_kernel<GatherKernel, Index, Index, Indices, Index, Index, Index, bool>(
      module, "gather", "batch", "outer", "lengths", "item_bytes", "count", "index_size",
      "from_end");
  def_kernel<GatherElementsKernel, Index, Indices, Indices, Index, Index>(
      module, "gather_elements", "element_size", "shape", "index_shape", "axis", "index_size");
}

}  // namespace opdock
