#include "movement/concat.hpp"
#include "movement/depth_to_space.hpp"
#include "movement/gather.hpp"
#include "movement/remap.hpp"
#include "movement/strided_copy.hpp"
#include "movement/transpose.hpp"
#include "python/binding.hpp"

namespace opdock {

void bind_movement(py::module_& module) {
  const auto transpose = [](Index element_size, Indices shape, Indices axes) {
    return make_transpose({element_size, std::move(shape), std::move(axes)});
  };
  module.def("transpose", transpose, py::arg("element_size"), py::arg("shape"), py::arg("axes"));
  def_kernel<StridedCopyKernel, Index, Index, Index, Indices, Indices>(
      module, "strided_copy", "element_size", "input_size", "offset", "shape", "strides");
  def_kernel<RemapKernel, ImageShape, Indices, Indices, Index, Index, py::bytes>(
      module, "remap", "input", "rows", "columns", "before", "after", "fill");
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
