#include "packed/gather.hpp"
#include "packed/product.hpp"
#include "python/binding.hpp"

namespace opdock {
namespace {

/// `stored` has the bytes of each row, whatever they stand for.
std::shared_ptr<PackedWeights> make_packed_weights(const Array<std::uint8_t>& stored, Index depth,
                                                   Index bits, bool is_signed, Index block_size,
                                                   const Array<float>& scales,
                                                   const Array<float>& zero_points) {
  if (stored.ndim() != 2) throw std::invalid_argument("the weights must have two axes");
  return std::make_shared<PackedWeights>(StoredMatrix{
      stored.data(), stored.shape(0), stored.shape(1), depth, bits, is_signed, block_size,
      scales.data(), scales.size(), zero_points.data(), zero_points.size()});
}

std::shared_ptr<PackedWeights> make_narrowed_weights(const Array<float>& matrix) {
  if (matrix.ndim() != 2) throw std::invalid_argument("the weights must have two axes");
  return narrowed_weights(matrix.data(), matrix.shape(0), matrix.shape(1));
}

}  // namespace

void bind_packed(py::module_& module) {
  using Weights = std::shared_ptr<PackedWeights>;
  py::class_<PackedWeights, Weights>(module, "PackedWeights")
      .def(py::init(&make_packed_weights), py::arg("stored"), py::arg("depth"), py::arg("bits"),
           py::arg("is_signed") = false, py::arg("block_size") = 0, py::arg("scales") = py::tuple(),
           py::arg("zero_points") = py::tuple());
  module.def("narrowed_weights", &make_narrowed_weights, py::arg("matrix"));
  module.attr("PACKED_STEP") = kStepValues;
  def_kernel<PackedProductKernel, Weights, Index, bool, Epilogue>(
      module, "packed_product", "weights", "rows", "rounds_input", "epilogue");
  def_kernel<PackedGatherKernel, Index, Index, Index, Index, bool, Index, bool, Index, Index>(
      module, "packed_gather", "rows", "row_bytes", "depth", "bits", "is_signed", "block_size",
      "shares_zero_point", "count", "index_size");
}

}  // namespace opdock
