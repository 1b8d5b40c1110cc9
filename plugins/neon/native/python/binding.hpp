// What the files that bind kernels have in common.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/shape.hpp"
#include "float/channel_values.hpp"
#include "python/recipes.hpp"

/// An ImageShape comes from Python as a sequence of four sizes.
template <>
struct pybind11::detail::type_caster<opdock::ImageShape> {
  PYBIND11_TYPE_CASTER(opdock::ImageShape, const_name("Sequence[int]"));

  bool load(handle source, bool convert) {
    using Sizes = std::array<opdock::Index, 4>;
    make_caster<Sizes> caster;
    if (!caster.load(source, convert)) return false;
    const Sizes sizes = cast_op<Sizes>(std::move(caster));
    value = {sizes[0], sizes[1], sizes[2], sizes[3]};
    return true;
  }
};

/// ChannelValues come from Python as an array.
template <>
struct pybind11::detail::type_caster<opdock::ChannelValues<float>> {
  PYBIND11_TYPE_CASTER(opdock::ChannelValues<float>, const_name("ArrayLike"));

  bool load(handle source, bool) {
    const auto values = array_t<float, array::c_style | array::forcecast>::ensure(source);
    if (values) value = std::vector<float>(values.data(), values.data() + values.size());
    return static_cast<bool>(values);
  }
};

namespace opdock {

using Indices = std::vector<Index>;

/// A dense array of T, converted if need be.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline ImageShape image_shape(const py::array& array) {
  if (array.ndim() != 4) throw std::invalid_argument("the array must have four axes");
  return {array.shape(0), array.shape(1), array.shape(2), array.shape(3)};
}

/// Binds an enumeration whose values are, in order, `names`. It is a plain class, because the
/// methods of a py::enum_ would have to be defined at every import.
template <class Enum>
void def_enum(py::module_& module, const char* name, std::initializer_list<const char*> names) {
  py::class_<Enum> type(module, name);
  int value = 0;
  for (const char* member : names) type.attr(member) = static_cast<Enum>(value++);
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

void bind_attention(py::module_& module);
void bind_core(py::module_& module);
void bind_float(py::module_& module);
void bind_generic(py::module_& module);
void bind_movement(py::module_& module);
void bind_packed(py::module_& module);
void bind_program(py::module_& module);
void bind_quantized(py::module_& module);
void bind_trees(py::module_& module);

}  // namespace opdock
