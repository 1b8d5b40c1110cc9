// The module itself, and what every family of kernels shares: shapes, programs, instruction sets.
#include <chrono>
#include <optional>
#include <thread>

#include "core/chain.hpp"
#include "core/isa.hpp"
#include "core/program.hpp"
#include "python/binding.hpp"

namespace opdock {
namespace {

using Pair = std::pair<Index, Index>;
using KernelPointer = std::shared_ptr<Kernel>;

/// Lets other Python threads run meanwhile.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is exiting, and ends this daemon thread by unwinding it, which would abort the
      // process. Waiting for the end instead is what Python itself does from 3.14 on.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_;
};

/// What a kernel found wrong with the values of an input. Python sees an opdock.InputError.
struct FaultError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void throw_if_fault(Status status) {
  if (!status.ok()) throw FaultError(status.reason());
}

Buffer borrow(py::handle object) {
  if (!py::isinstance<py::array>(object)) throw py::type_error("a buffer must be a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (!(array.flags() & py::array::c_style)) throw std::invalid_argument("a buffer has gaps");
  if (array.dtype().flags() & 1) throw std::invalid_argument("a buffer holds Python objects");
  return {static_cast<std::byte*>(const_cast<void*>(array.data())), array.nbytes(),
          array.writeable()};
}

/// A program with its buffers, both of which it keeps alive.
class BoundProgram {
 public:
  BoundProgram(std::shared_ptr<const Program> program, const py::sequence& arrays)
      : program_(std::move(program)), arrays_(arrays) {
    buffers_.reserve(arrays_.size());
    for (const py::handle array : arrays_) buffers_.push_back(borrow(array));
    program_->validate(buffers_).throw_if_error();
  }

  void run() const {
    // Handing the GIL to another thread and back would take longer than a run this short.
    constexpr double kFewestCyclesWithoutGil = 20000;
    std::optional<WithoutGil> released;
    if (program_->cycles() >= kFewestCyclesWithoutGil) released.emplace();
    throw_if_fault(program_->run(buffers_));
  }

 private:
  std::shared_ptr<const Program> program_;
  py::tuple arrays_;
  std::vector<Buffer> buffers_;
};

using StepTuple = std::tuple<KernelPointer, std::vector<Pair>, Pair>;

std::shared_ptr<Program> make_program(const std::vector<StepTuple>& tuples, Index threads) {
  std::vector<Step> steps;
  for (const auto& [kernel, inputs, output] : tuples) {
    Step& step = steps.emplace_back(Step{kernel, {}, {output.first, output.second}});
    for (const auto& [buffer, offset] : inputs) step.inputs.push_back({buffer, offset});
  }
  return std::make_shared<Program>(std::move(steps), threads);
}

KernelPointer make_chain(const std::vector<std::pair<KernelPointer, std::vector<Index>>>& stages,
                         Index band_rows) {
  ChainKernel::Config config{{}, band_rows};
  for (const auto& [kernel, sources] : stages) config.stages.push_back({kernel, sources});
  return make_kernel<ChainKernel>(std::move(config));
}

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

Pair as_pair(Range range) { return {range.begin, range.end}; }

Pair input_rows(const Kernel& kernel, Index input, Pair rows) {
  const Range asked{rows.first, rows.second};
  const bool valid = kernel.workload().row_wise && input >= 0 && input < length(kernel.inputs());
  if (!valid || asked.empty() || !kernel.workload().window.rows.contains(asked)) {
    throw std::invalid_argument("the kernel has no such input or rows");
  }
  return as_pair(kernel.input_rows(input, asked));
}

void bind_kernel(py::module_& module) {
  py::class_<Kernel, KernelPointer>(module, "Kernel")
      .def_property_readonly("name", &Kernel::name)
      .def_property_readonly("window",
                             [](const Kernel& kernel) {
                               const Window& window = kernel.workload().window;
                               return std::pair{as_pair(window.rows), as_pair(window.columns)};
                             })
      .def_property_readonly("cycles",
                             [](const Kernel& kernel) { return kernel.workload().cycles; })
      .def_property_readonly("row_wise",
                             [](const Kernel& kernel) { return kernel.workload().row_wise; })
      .def_property_readonly("row_step",
                             [](const Kernel& kernel) { return kernel.workload().row_step; })
      .def_property_readonly("weight_bytes",
                             [](const Kernel& kernel) { return kernel.workload().weight_bytes; })
      .def_property_readonly("row_counts",
                             [](const Kernel& kernel) {
                               std::vector<Index> counts;
                               for (const Extent& input : kernel.inputs())
                                 counts.push_back(input.rows);
                               return counts;
                             })
      .def("input_rows", input_rows, py::arg("input"), py::arg("rows"))
      .def("run", run_alone, py::arg("inputs"), py::arg("output"), py::arg("threads") = 1,
           py::arg("window") = py::none());
  module.def("chain", make_chain, py::arg("stages"), py::arg("band_rows"));
  module.attr("CORE_CACHE_BYTES") = core_cache_bytes();
  module.attr("MOST_STAGES") = ChainKernel::kMostStages;
  module.attr("MOST_STAGE_INPUTS") = ChainKernel::kMostStageInputs;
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

  py::class_<Slide>(module, "Slide")
      .def(py::init<Index, Index, Index, Index>(), py::arg("size") = 1, py::arg("stride") = 1,
           py::arg("dilation") = 1, py::arg("padding") = 0);
  py::class_<Geometry>(module, "Geometry")
      .def(py::init<ImageShape, ImageShape, Slide, Slide>(), py::arg("input"), py::arg("output"),
           py::arg("y") = Slide{}, py::arg("x") = Slide{});
  bind_kernel(module);

  py::class_<BoundProgram>(module, "BoundProgram").def("run", &BoundProgram::run);
  py::class_<Program, std::shared_ptr<Program>>(module, "Program")
      .def(py::init(&make_program), py::arg("steps"), py::arg("threads"))
      .def_property_readonly("scratch_bytes", &Program::scratch_bytes)
      .def(
          "bind",
          [](std::shared_ptr<Program> program, const py::sequence& buffers) {
            if (!program) throw py::type_error("expected a program");
            return BoundProgram(std::move(program), buffers);
          },
          py::arg("buffers"));
}

}  // namespace opdock

PYBIND11_MODULE(_native, module) {
  opdock::bind_core(module);
  opdock::bind_float(module);
  opdock::bind_generic(module);
  opdock::bind_movement(module);
  opdock::bind_quantized(module);
  opdock::bind_packed(module);
}
