#include "python/recipes.hpp"

namespace opdock {

py::tuple ArgumentReader::items_of(py::handle argument, std::size_t count) {
  if (!py::isinstance<py::sequence>(argument)) throw py::type_error("expected a sequence");
  py::tuple items(py::reinterpret_borrow<py::sequence>(argument));
  if (count != 0 && items.size() != count) {
    throw py::type_error("expected a sequence of " + std::to_string(count));
  }
  return items;
}

Index ArgumentReader::read_size(py::handle argument) {
  static const py::handle open_type =
      py::object(py::module_::import("opdock.sizes").attr("Size")).release();
  ++count_;
  if (!py::type::handle_of(argument).is(open_type)) {
    const auto size = converted<Index>(argument);
    write_down(&size, sizeof size);
    return size;
  }
  key_ += '?';
  open_.push_back(count_ - 1);
  sizes_.append(argument);
  return 0;
}

void ArgumentReader::write_down(const void* value, std::size_t bytes) {
  (key_ += '=').append(static_cast<const char*>(value), bytes);
}

}  // namespace opdock
