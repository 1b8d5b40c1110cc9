// How arguments that may hold open sizes become a Recipe.
//
// The sizes in an argument are its `Index` values: itself, the items of a vector, or the fields of
// a struct for which `fields_of` is defined. They are numbered in the order in which they come.
// An open one is read as 0 and its number is noted, so that the recipe can fill it in later.
//
// The arguments are also written down as the recipe's key, unless one of them is more than numbers.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

#include "core/shape.hpp"
#include "program/program.hpp"

namespace py = pybind11;

namespace opdock {

/// Python gives such a struct as the sequence of its fields.
inline auto fields_of(ImageShape& x) { return std::tie(x.batch, x.height, x.width, x.channels); }
inline auto fields_of(Slide& x) { return std::tie(x.size, x.stride, x.dilation, x.padding); }
inline auto fields_of(Geometry& x) { return std::tie(x.input, x.output, x.y, x.x); }

template <class T, class = void>
constexpr bool kHasFields = false;
template <class T>
constexpr bool kHasFields<T, std::void_t<decltype(fields_of(std::declval<T&>()))>> = true;

template <class T, class Visit>
void for_each_size(T& value, Visit& visit) {
  if constexpr (std::is_same_v<T, Index>) {
    visit(value);
  } else if constexpr (std::is_same_v<T, std::vector<Index>>) {
    for (Index& size : value) visit(size);
  } else if constexpr (kHasFields<T>) {
    std::apply([&](auto&... field) { (for_each_size(field, visit), ...); }, fields_of(value));
  }
}

/// A recipe, and the expression that each of its sizes stands for.
struct OpenRecipe {
  Recipe recipe;
  py::list sizes;
};

class ArgumentReader {
 public:
  template <class T>
  T read(py::handle argument) {
    if constexpr (std::is_same_v<T, Index>) {
      return read_size(argument);
    } else if constexpr (std::is_same_v<T, std::vector<Index>>) {
      T sizes;
      for (const py::handle size : items_of(argument)) sizes.push_back(read_size(size));
      key_ += ']';
      return sizes;
    } else if constexpr (kHasFields<T>) {
      T value{};
      const py::tuple items = items_of(argument, std::tuple_size_v<decltype(fields_of(value))>);
      std::size_t at = 0;
      const auto read_field = [&](auto& field) {
        field = read<std::decay_t<decltype(field)>>(items[at++]);
      };
      std::apply([&](auto&... field) { (read_field(field), ...); }, fields_of(value));
      return value;
    } else {
      static_assert(!std::is_base_of_v<py::handle, T>, "a recipe is followed without the GIL");
      T value = converted<T>(argument);
      if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
        write_down(&value, sizeof value);
      } else {
        is_plain_ = false;
      }
      return value;
    }
  }

  bool has_open_sizes() const { return !open_.empty(); }

  /// `make` takes the fields, and gives the Work. Only a recipe with a `name` can have a key.
  template <class Fields, class Make>
  OpenRecipe recipe(Fields fields, Make make, const std::string& name = {}) const {
    auto filling = [fields = std::move(fields), open = open_, make](const Index* sizes) {
      Fields filled = fields;
      Index number = 0, next = 0;
      auto fill = [&](Index& size) {
        if (next < length(open) && open[next] == number) size = sizes[next++];
        ++number;
      };
      std::apply([&](auto&... field) { (for_each_size(field, fill), ...); }, filled);
      return std::apply(make, std::move(filled));
    };
    return {{length(open_), std::move(filling), is_plain_ && !name.empty() ? name + key_ : ""},
            sizes_};
  }

 private:
  template <class T>
  static T converted(py::handle argument) {
    try {
      return argument.cast<T>();
    } catch (const std::runtime_error&) {
      throw py::type_error("an argument has the wrong type: " + std::string(py::repr(argument)));
    }
  }

  /// Throws a TypeError unless it is a sequence, and has `count` items if that is given.
  static py::tuple items_of(py::handle argument, std::size_t count = 0);
  Index read_size(py::handle argument);
  void write_down(const void* value, std::size_t bytes);

  Index count_ = 0;
  std::vector<Index> open_;
  py::list sizes_;
  std::string key_ = "(";
  bool is_plain_ = true;
};

template <class T>
using Argument = std::conditional_t<true, py::handle, T>;

/// Defines `name(fields...)`, which gives a struct in the form that `read` takes.
template <class... Names>
void def_record(py::module_& module, const char* name, Names... field_names) {
  module.def(
      name, [](Argument<Names>... fields) { return py::make_tuple(fields...); }, field_names...);
}

/// Defines `name(fields...)`, which takes the fields of a kernel's Config, in their order. It gives
/// the kernel, or a recipe for it if a size is open.
template <class ConcreteKernel, class... Fields, class... Names>
void def_kernel(py::module_& module, const char* name, Names... field_names) {
  const auto define = [own_name = std::string(name)](Argument<Fields>... arguments) -> py::object {
    const auto make = [](Fields... fields) {
      return Work{make_kernel<ConcreteKernel>({std::move(fields)...}), nullptr};
    };
    ArgumentReader reader;
    std::tuple<Fields...> fields{reader.read<Fields>(arguments)...};
    if (reader.has_open_sizes()) return py::cast(reader.recipe(std::move(fields), make, own_name));
    return py::cast(std::const_pointer_cast<Kernel>(std::apply(make, std::move(fields)).kernel));
  };
  module.def(name, define, py::arg(field_names)...);
}

}  // namespace opdock
