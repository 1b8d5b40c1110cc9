// Programs, and the branches and loops among their steps.
#include <chrono>
#include <optional>

#include "program/control.hpp"
#include "python/buffers.hpp"
#include "python/short_way.hpp"

namespace opdock {
namespace {

using ProgramPointer = std::shared_ptr<Program>;

/// Handing the GIL to another thread and back would take longer than a run this short.
constexpr double kFewestCyclesWithoutGil = 20000;

std::vector<Buffer> borrow_all(const py::tuple& arrays) {
  std::vector<Buffer> buffers;
  buffers.reserve(arrays.size());
  for (const py::handle array : arrays) buffers.push_back(borrow(array));
  return buffers;
}

/// One call from Python. A long loop goes back there now and then, so that a signal or the caller
/// can end it. That is rare, since taking the GIL from a busy thread takes 5 ms.
class NativeRun {
 public:
  explicit NativeRun(bool releases_gil) {
    if (releases_gil) released_.emplace();
  }

  RunState state{[this] { poll(); }};

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kBetweenChecks{50};

  void poll() {
    if (!last_check_) last_check_ = Clock::now();
    if (Clock::now() - *last_check_ < kBetweenChecks) return;
    released_.reset();
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    py::module_::import("opdock.ops").attr("While").attr("check_interrupt")();
    released_.emplace();
    last_check_ = Clock::now();
  }

  std::optional<WithoutGil> released_;
  std::optional<Clock::time_point> last_check_;
};

/// A program with its buffers, both of which it keeps alive.
class BoundProgram {
 public:
  BoundProgram(std::shared_ptr<const SizedProgram> program, py::object scratch, py::tuple arrays)
      : program_(std::move(program)), scratch_(std::move(scratch)), arrays_(std::move(arrays)) {
    if (!program_) throw py::type_error("expected a program");
    program_->bind(borrow(scratch_), borrow_all(arrays_), binding_);
  }

  void run() const {
    NativeRun call(program_->cycles() >= kFewestCyclesWithoutGil);
    throw_if_fault(binding_.run(call.state));
  }

 private:
  std::shared_ptr<const SizedProgram> program_;
  py::object scratch_;
  py::tuple arrays_;
  Binding binding_;
};

py::object with_copies(std::shared_ptr<BoundProgram> program, const py::sequence& inputs,
                       const py::sequence& outputs) {
  return short_way([program = std::move(program)] { program->run(); }, inputs, outputs);
}

Recipe as_recipe(const py::object& work) {
  if (work.is_none()) return {};
  if (py::isinstance<OpenRecipe>(work)) return work.cast<const OpenRecipe&>().recipe;
  const Work fixed{work.cast<std::shared_ptr<Kernel>>(), nullptr};
  return {0, [fixed](const Index*) { return fixed; }};
}

using Instruction = std::tuple<std::string, Index, Index>;
using StepFields = std::tuple<py::object, Indices, Indices, Indices, Indices, Index, Index>;

ProgramPointer make_program(const std::vector<Instruction>& formulas,
                            const std::vector<StepFields>& steps, Index buffer_count,
                            const py::sequence& constants, Index threads,
                            const ChainingRules& chaining) {
  auto program = std::make_shared<Program>();
  for (const auto& [name, a, b] : formulas) program->formulas.append(name, a, b);
  for (const auto& [work, sizes, inputs, outputs, output_bytes, height, width] : steps) {
    program->steps.push_back(
        {as_recipe(work), sizes, inputs, outputs, output_bytes, height, width});
  }
  const auto arrays = std::make_shared<py::tuple>(constants);
  program->buffer_count = buffer_count;
  program->constants = borrow_all(*arrays);
  program->owner = arrays;
  program->threads = greater(threads, 1);
  program->chaining = chaining;
  program->complete();
  return program;
}

py::list launches(const SizedProgram& program) {
  py::list described;
  for (const Work* work : program.launches()) {
    const auto& [kernel, control, shares] = *work;
    std::vector<double> cycles;
    if (control) cycles.push_back(control->cycles());
    for (const Share& share : shares) {
      const Window &first = share.front(), &last = share.back();
      cycles.push_back(
          kernel->cycles({first.rows.hull(last.rows), first.columns.hull(last.columns)}));
    }
    described.append(py::make_tuple(kernel ? kernel->name() : control->name(), cycles));
  }
  return described;
}

OpenRecipe branch(py::handle if_true, py::handle true_symbols, py::handle if_false,
                  py::handle false_symbols) {
  ArgumentReader reader;
  std::tuple fields{reader.read<ProgramPointer>(if_true), reader.read<Indices>(true_symbols),
                    reader.read<ProgramPointer>(if_false), reader.read<Indices>(false_symbols)};
  return reader.recipe(std::move(fields), [](auto... field) {
    return Work{nullptr, std::make_shared<Branch>(Branch::Config{std::move(field)...})};
  });
}

using ReadFields = std::tuple<Index, Index, Index, Index>;
using InnerFields = std::tuple<OpenRecipe, Indices, Indices, std::vector<std::pair<Index, Index>>>;
using SectionFields = std::tuple<ProgramPointer, std::vector<ReadFields>, Indices, Indices,
                                 std::optional<InnerFields>>;

std::vector<Loop::Section> as_sections(const std::vector<SectionFields>& fields) {
  std::vector<Loop::Section> sections;
  for (const auto& [program, reads, margins, output_bytes, inner] : fields) {
    sections.push_back({program, {}, margins, output_bytes, std::nullopt});
    if (inner) {
      const auto& [open, sizes, inputs, definitions] = *inner;
      sections.back().inner = Loop::Inner{{open.recipe, sizes, inputs, {}, {}}, definitions};
    }
    for (const auto& [input, element_size, first_symbol, count] : reads) {
      sections.back().reads.push_back({input, element_size, first_symbol, count});
    }
  }
  return sections;
}

OpenRecipe loop(const std::vector<SectionFields>& sections, py::handle symbols,
                py::handle next_sizes, py::handle output_sizes, py::handle first_sizes,
                py::handle first_bytes, const std::vector<bool>& is_in_place, py::handle turns,
                std::pair<Index, std::string> turn_limit, std::pair<Index, std::string> byte_limit,
                const std::string& uneven_rows) {
  ArgumentReader reader;
  std::tuple fields{as_sections(sections),
                    reader.read<Indices>(symbols),
                    reader.read<Indices>(next_sizes),
                    reader.read<Indices>(output_sizes),
                    reader.read<Indices>(first_sizes),
                    reader.read<Indices>(first_bytes),
                    is_in_place,
                    reader.read<Index>(turns),
                    Limit{turn_limit.first, turn_limit.second},
                    Limit{byte_limit.first, byte_limit.second},
                    uneven_rows};
  return reader.recipe(std::move(fields), [](auto... field) {
    return Work{nullptr, std::make_shared<Loop>(Loop::Config{std::move(field)...})};
  });
}

std::shared_ptr<Loop> sized_loop(const OpenRecipe& open, const Indices& sizes) {
  return std::const_pointer_cast<Loop>(Loop::from_recipe(open.recipe, sizes));
}

/// The bytes of each output, `Results::sizes`, and whether it finished.
std::tuple<py::list, Indices, bool> run_loop(const Loop& sized, const py::sequence& inputs) {
  const py::tuple arrays(inputs);
  const std::vector<Buffer> buffers = borrow_all(arrays);
  Loop::Results results;
  {
    NativeRun call(true);
    throw_if_fault(sized.run(buffers, results, call.state));
  }
  py::list outputs;
  for (Index index = 0; index < length(results.values); ++index) {
    const auto* data = reinterpret_cast<const std::uint8_t*>(results.values[index].buffer().data);
    outputs.append(py::array_t<std::uint8_t>(results.bytes[index], data));
  }
  return {outputs, results.sizes, results.is_finished};
}

}  // namespace

void bind_program(py::module_& module) {
  const py::object model_error = py::module_::import("opdock").attr("ModelError");
  py::register_local_exception<LoopError>(module, "LoopError", model_error);

  py::class_<OpenRecipe>(module, "Recipe").def_readonly("sizes", &OpenRecipe::sizes);
  py::class_<ChainingRules>(module, "ChainingRules")
      .def(py::init(&ChainingRules::for_this_core))
      .def_readwrite("large_bytes", &ChainingRules::large_bytes)
      .def_readwrite("band_bytes", &ChainingRules::band_bytes)
      .def_readwrite("most_stages", &ChainingRules::most_stages)
      .def_readwrite("fewest_band_pixels", &ChainingRules::fewest_band_pixels)
      .def_readwrite("most_repeated_work", &ChainingRules::most_repeated_work);
  py::class_<Program, ProgramPointer>(module, "Program")
      .def(py::init(&make_program), py::arg("formulas"), py::arg("steps"), py::arg("buffer_count"),
           py::arg("constants"), py::arg("threads"), py::arg("chaining"));

  py::class_<BoundProgram, std::shared_ptr<BoundProgram>>(module, "BoundProgram")
      .def("run", &BoundProgram::run)
      .def("with_copies", with_copies, py::arg("inputs"), py::arg("outputs"));
  py::class_<SizedProgram, std::shared_ptr<SizedProgram>>(module, "SizedProgram")
      .def(py::init<ProgramPointer, const Indices&>(), py::arg("program"), py::arg("symbols"))
      .def_property_readonly("scratch_bytes", &SizedProgram::scratch_bytes)
      .def_property_readonly("launches", &launches)
      .def(
          "resized",
          [](const SizedProgram& program, const Indices& symbols) {
            auto resized = std::make_shared<SizedProgram>(program);
            resized->resize(symbols);
            return resized;
          },
          py::arg("symbols"))
      .def(
          "bind",
          [](std::shared_ptr<SizedProgram> program, py::object scratch,
             const py::sequence& arrays) {
            return BoundProgram(std::move(program), std::move(scratch), py::tuple(arrays));
          },
          py::arg("scratch"), py::arg("buffers"));

  module.def("branch", branch, py::arg("if_true"), py::arg("true_symbols"), py::arg("if_false"),
             py::arg("false_symbols"));
  module.def("loop", loop, py::arg("sections"), py::arg("symbols"), py::arg("next_sizes"),
             py::arg("output_sizes"), py::arg("first_sizes"), py::arg("first_bytes"),
             py::arg("is_in_place"), py::arg("turns"), py::arg("turn_limit"), py::arg("byte_limit"),
             py::arg("uneven_rows"));
  py::class_<Loop, std::shared_ptr<Loop>>(module, "SizedLoop")
      .def(py::init(&sized_loop), py::arg("recipe"), py::arg("sizes"))
      .def("run", run_loop, py::arg("inputs"));
}

}  // namespace opdock
