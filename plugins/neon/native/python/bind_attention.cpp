#include "attention/attention.hpp"
#include "attention/rope.hpp"
#include "python/binding.hpp"

namespace opdock {

inline auto fields_of(CachedPositions& x) { return std::tie(x.store_batch, x.capacity, x.length); }

void bind_attention(py::module_& module) {
  def_enum<ZeroedRows>(module, "ZeroedRows", {"none", "hidden", "nan"});
  def_kernel<AttentionKernel, ImageShape, ImageShape, Indices, bool, Index, Index, float, float,
             ZeroedRows, CachedPositions, CachedPositions, float, bool>(
      module, "attention", "queries", "values", "mask_shape", "has_starts", "keys_before",
      "keys_after", "scale", "soft_cap", "zeroed_rows", "cached_keys", "cached_values", "fill",
      "has_sinks");
  def_kernel<RopeKernel, Indices, Indices, bool>(module, "rope", "shape", "table_shape",
                                                 "interleaved");
}

}  // namespace opdock
