#include <cstring>

#include "generic/trees.hpp"
#include "python/binding.hpp"

namespace opdock {
namespace {

/// A copy of a buffer, whose elements are taken to be of that type.
template <class T>
std::vector<T> copied(const py::bytes& buffer) {
  const std::string_view bytes = buffer;
  if (bytes.size() % sizeof(T) != 0) throw std::invalid_argument("a buffer ends within an element");
  std::vector<T> elements(bytes.size() / sizeof(T));
  if (!bytes.empty()) std::memcpy(elements.data(), bytes.data(), bytes.size());
  return elements;
}

template <class T>
std::shared_ptr<Forest<T>> make_forest(const py::bytes& roots, const py::bytes& nodes,
                                       const py::bytes& leaves, const py::bytes& starts,
                                       Index width, Index columns) {
  auto forest = std::make_shared<Forest<T>>();
  forest->roots = copied<std::int32_t>(roots);
  forest->nodes = copied<typename Forest<T>::Node>(nodes);
  forest->leaves = copied<T>(leaves);
  forest->starts = copied<std::int32_t>(starts);
  forest->width = width;
  forest->columns = columns;
  forest->validate().throw_if_error();
  forest->features = forest->count_features();
  return forest;
}

template <class T>
void bind_forest(py::module_& module, const char* class_name, const char* kernel_name) {
  using Shared = std::shared_ptr<Forest<T>>;
  py::class_<Forest<T>, Shared>(module, class_name)
      .def(py::init(&make_forest<T>), py::arg("roots"), py::arg("nodes"), py::arg("leaves"),
           py::arg("starts"), py::arg("width"), py::arg("columns"));
  def_kernel<TreesKernel<T>, Shared, LeafCombination, Index, Index>(
      module, kernel_name, "forest", "combination", "rows", "features");
}

}  // namespace

void bind_trees(py::module_& module) {
  def_enum<LeafCombination>(module, "LeafCombination", {"add", "max", "min"});
  bind_forest<float>(module, "Forest32", "trees32");
  bind_forest<double>(module, "Forest64", "trees64");
}

}  // namespace opdock
