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
  if (!py::type::handle_of(argument).is(open_type)) return converted<Index>(argument);
  open_.push_back(count_ - 1);
  sizes_.append(argument);
  return 0;
}

}  // namespace opdock
