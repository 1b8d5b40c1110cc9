#include "python/short_way.hpp"

#include <algorithm>
#include <cstring>

namespace opdock {
namespace {

const py::detail::PyArray_Proxy& fields(py::handle array) {
  return *py::detail::array_proxy(array.ptr());
}

/// An array that a program is bound to.
struct Port {
  py::object array;
  Buffer buffer;

  explicit Port(py::handle given)
      : array(py::reinterpret_borrow<py::object>(given)), buffer(borrow(given)) {}

  bool is_like(py::handle other) const {
    if (Py_TYPE(other.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
    const auto &own = fields(array), &theirs = fields(other);
    return theirs.descr == own.descr && (theirs.flags & py::array::c_style) &&
           std::equal(own.dimensions, own.dimensions + own.nd, theirs.dimensions,
                      theirs.dimensions + theirs.nd);
  }

  py::object copy() const {
    const auto& api = py::detail::npy_api::get();
    const auto& own = fields(array);
    Py_INCREF(own.descr);  // which the new array takes over
    const auto made = py::reinterpret_steal<py::object>(api.PyArray_NewFromDescr_(
        api.PyArray_Type_, own.descr, own.nd, own.dimensions, nullptr, nullptr, 0, nullptr));
    if (!made) throw py::error_already_set();
    if (buffer.bytes > 0) std::memcpy(fields(made).data, buffer.data, buffer.bytes);
    return made;
  }
};

std::vector<Port> ports(const py::sequence& arrays) {
  std::vector<Port> made;
  for (const py::object array : arrays) made.emplace_back(array);
  return made;
}

}  // namespace

py::object short_way(std::function<void()> run, const py::sequence& input_arrays,
                     const py::sequence& output_arrays) {
  std::vector<Port> inputs = ports(input_arrays), outputs = ports(output_arrays);
  for (const Port& input : inputs) {
    if (!input.buffer.writable) throw std::invalid_argument("an input's buffer is read-only");
  }
  return py::cpp_function([run = std::move(run), inputs = std::move(inputs),
                           outputs = std::move(outputs)](py::object arrays) -> py::object {
    const py::tuple given(std::move(arrays));
    if (given.size() != inputs.size()) return py::none();
    for (Index at = 0; at < length(inputs); ++at) {
      const py::handle array = PyTuple_GET_ITEM(given.ptr(), at);
      const Buffer& buffer = inputs[at].buffer;
      if (!inputs[at].is_like(array)) return py::none();
      if (buffer.bytes > 0) std::memmove(buffer.data, fields(array).data, buffer.bytes);
    }
    run();
    py::list results(outputs.size());
    for (Index at = 0; at < length(outputs); ++at) {
      PyList_SET_ITEM(results.ptr(), at, outputs[at].copy().release().ptr());
    }
    return std::move(results);
  });
}

}  // namespace opdock
