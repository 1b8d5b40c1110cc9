// The module itself, and what every family of kernels shares: shapes and instruction sets.
#include <optional>

#include "core/cores.hpp"
#include "core/isa.hpp"
#include "core/scheduler.hpp"
#include "python/buffers.hpp"

namespace opdock {
namespace {

using Pair = std::pair<Index, Index>;

Status validate_operands(const Kernel& kernel, const std::vector<Buffer>& inputs,
                         const Buffer& output) {
  OPDOCK_REQUIRE(inputs.size() == kernel.inputs().size(), "wrong number of inputs");
  for (Index index = 0; index < length(inputs); ++index) {
    OPDOCK_CHECK(validate_buffer(inputs[index], kernel.inputs()[index]));
  }
  OPDOCK_REQUIRE(output.writable, "an output is read-only");
  return validate_buffer(output, kernel.output());
}

void run_alone(const Kernel& kernel, const py::sequence& input_arrays, py::handle output_array,
               Index threads, std::optional<std::pair<Pair, Pair>> part) {
  const py::tuple kept(input_arrays);
  std::vector<Buffer> inputs;
  std::vector<const void*> addresses;
  for (const py::handle array : kept) addresses.push_back(inputs.emplace_back(borrow(array)).data);
  const Buffer output = borrow(output_array);
  validate_operands(kernel, inputs, output).throw_if_error();

  Window window = kernel.workload().window;
  if (part) {
    const auto& [rows, columns] = *part;
    const Window asked{{rows.first, rows.second}, {columns.first, columns.second}};
    if (!window.contains(asked)) throw std::invalid_argument("the window is not the kernel's");
    window = asked;
  }
  const WithoutGil released;
  throw_if_fault(run_kernel(kernel, {addresses.data(), output.data}, window, threads));
}

/// Runs a kernel of one input if both arrays are dense and aligned, lie apart, and the output is
/// writable. To ask NumPy all that would take longer than a small kernel does.
bool run_if_plain(const Kernel& kernel, const py::array& input_array, const py::array& output_array,
                  Index threads) {
  constexpr int kPlain = py::array::c_style | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  if ((input_array.flags() & output_array.flags() & kPlain) != kPlain) return false;
  const Buffer input = borrow(input_array), output = borrow(output_array);
  const bool overlap =
      input.data < output.data + output.bytes && output.data < input.data + input.bytes;
  if (overlap || !output.writable) return false;
  validate_operands(kernel, {input}, output).throw_if_error();
  const void* address = input.data;
  const WithoutGil released;
  throw_if_fault(run_kernel(kernel, {&address, output.data}, kernel.workload().window, threads));
  return true;
}

Pair as_pair(Range range) { return {range.begin, range.end}; }

void bind_kernel(py::module_& module) {
  py::class_<Kernel, std::shared_ptr<Kernel>>(module, "Kernel")
      .def_property_readonly("name", &Kernel::name)
      .def_property_readonly("window",
                             [](const Kernel& kernel) {
                               const Window& window = kernel.workload().window;
                               return std::pair{as_pair(window.rows), as_pair(window.columns)};
                             })
      .def("run", run_alone, py::arg("inputs"), py::arg("output"), py::arg("threads") = 1,
           py::arg("window") = py::none());
  module.def("run_if_plain", run_if_plain);
}

}  // namespace

void bind_core(py::module_& module) {
  const py::object input_error = py::module_::import("opdock").attr("InputError");
  py::register_local_exception<FaultError>(module, "FaultError", input_error);

  module.def("active_isa", [] { return isa_name(active_isa()); });
  module.def("select_isa", select_isa, py::arg("name"));
  module.def("supported_isas", [] {
    std::vector<std::string> names;
    for (const Isa isa : supported_isas()) names.push_back(isa_name(isa));
    return names;
  });
  module.def("read_cores", [](const std::string& folder, const std::vector<int>& allowed) {
    const Cores cores = read_cores(folder, allowed);
    return std::pair{cores.fast, cores.cache_bytes};
  });

  const py::tuple still = py::make_tuple(1, 1, 1, 0);
  def_record(module, "Slide", py::arg("size") = 1, py::arg("stride") = 1, py::arg("dilation") = 1,
             py::arg("padding") = 0);
  def_record(module, "Geometry", py::arg("input"), py::arg("output"), py::arg("y") = still,
             py::arg("x") = still);
  bind_kernel(module);
}

}  // namespace opdock

PYBIND11_MODULE(_native, module) {
  py::options options;
  options.disable_function_signatures();  // _native.pyi has them, and they slow the import
  opdock::bind_core(module);
  opdock::bind_program(module);
  opdock::bind_float(module);
  opdock::bind_generic(module);
  opdock::bind_trees(module);
  opdock::bind_movement(module);
  opdock::bind_quantized(module);
  opdock::bind_packed(module);
  opdock::bind_attention(module);
}
