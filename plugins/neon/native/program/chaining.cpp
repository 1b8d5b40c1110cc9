// Which steps run together, band by band, so that the tensors between them stay in the cache.
//
// A chain is grown backwards from its last step. The step that writes one of its inputs joins it
// if that tensor is too large for the cache and nothing outside the chain reads it. Each stage
// then makes only the rows that the later ones need for one band of the result. Windows overlap,
// so those rows grow with every stage, and with them the buffers and the work that neighbouring
// threads both do. The chain stops growing where either would pass its limit.
#include "program/chaining.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "core/chain.hpp"

namespace opdock {
namespace {

/// How many times smaller a tensor must be for a chain to start there instead.
constexpr Index kBottleneck = 4;

/// A step of a chain, with the rows that it makes for one thread and for the thinnest band.
struct Stage {
  Index position;
  const Launch* launch;
  Range thread_rows;
  Range band_rows;

  const Kernel& kernel() const { return *launch->work.kernel; }
  const std::vector<Index>& inputs() const { return launch->step->inputs; }
  Index output() const { return launch->step->outputs[0]; }
  Index rows() const { return kernel().workload().window.rows.end; }
  Index held_bytes() const {
    return kernel().output().bytes() / rows() * band_rows.size() + kernel().workload().weight_bytes;
  }
};

/// From the last to the first.
using Stages = std::vector<Stage>;

Index held_bytes(const Stages& stages) {
  Index bytes = 0;
  for (const Stage& stage : stages) bytes += stage.held_bytes();
  return bytes;
}

class ChainFinder {
 public:
  ChainFinder(const Program& program, const std::vector<Index>& table, const Launches& launches)
      : program_(program),
        rules_(program.chaining),
        table_(table),
        launches_(launches),
        writers_(program.tensor_count, -1),
        reads_(program.tensor_count) {
    for (Index position = 0; position < length(launches); ++position) {
      const Step& step = *launches[position]->step;
      for (const Index tensor : step.inputs) ++reads_[tensor];
      for (const Index tensor : step.outputs) {
        if (tensor >= program.first_scratch_tensor()) writers_[tensor] = position;
      }
    }
  }

  Stages ending_at(Index last) const {
    if (!can_chain(*launches_[last])) return {};
    Stage first{last, launches_[last], {}, {}};
    const Index parts = lesser(program_.threads, first.rows());
    first.thread_rows = Range{0, first.rows()}.piece(parts / 2, parts);
    first.band_rows = thinnest_band(first);
    const double fair_share = static_cast<double>(first.thread_rows.size()) / first.rows();

    // Later steps come first, so that a step's readers have all had their turn.
    Stages stages{first};
    std::set<Index, std::greater<>> candidates;
    add_writers(first, candidates);
    while (!candidates.empty() && length(stages) < rules_.most_stages) {
      const Index position = *candidates.begin();
      candidates.erase(candidates.begin());
      const std::optional<Stage> stage = feeding(position, stages);
      if (!stage) continue;
      stages.push_back(*stage);
      if (pays(stages, fair_share)) {
        add_writers(*stage, candidates);
      } else {
        stages.pop_back();
      }
    }
    stages.resize(count_from_a_bottleneck(stages));
    return stages;
  }

 private:
  /// A chain runs where its last step did, so it must not be moved past an update in place.
  bool can_chain(const Launch& launch) const {
    const Step& step = *launch.step;
    const auto is_updated = [&](Index tensor) {
      return program_.writer_counts[tensor] > (tensor >= program_.first_scratch_tensor());
    };
    return launch.work.kernel && launch.work.kernel->workload().row_wise &&
           length(step.inputs) <= ChainKernel::kMostStageInputs &&
           program_.writer_counts[step.outputs[0]] == 1 &&
           std::none_of(step.inputs.begin(), step.inputs.end(), is_updated);
  }

  void add_writers(const Stage& stage, std::set<Index, std::greater<>>& candidates) const {
    for (const Index tensor : stage.inputs()) {
      if (writers_[tensor] >= 0 && writers_[tensor] < stage.position) {
        candidates.insert(writers_[tensor]);
      }
    }
  }

  /// The fewest rows that are worth a call, from the middle of the first image.
  Range thinnest_band(const Stage& stage) const {
    const Index height = table_[stage.launch->step->height];
    const Index width = greater(table_[stage.launch->step->width], 1);
    const Index count =
        round_up(divide_up(rules_.fewest_band_pixels, width), stage.kernel().workload().row_step);
    const Index first = clamped(height, 0, stage.rows()) / 2 / count * count;
    return {first, lesser(first + count, stage.rows())};
  }

  /// The launch at `position` as a stage that makes just the rows that `later` ones read.
  std::optional<Stage> feeding(Index position, const Stages& later) const {
    Stage stage{position, launches_[position], {}, {}};
    if (!can_chain(*stage.launch)) return std::nullopt;
    const Extent& made = stage.kernel().output();
    if (made.bytes() <= rules_.large_bytes * program_.threads) return std::nullopt;
    Index reads = 0;
    for (const Stage& reader : later) {
      for (Index input = 0; input < length(reader.inputs()); ++input) {
        if (reader.inputs()[input] != stage.output()) continue;
        const Extent& read = reader.kernel().inputs()[input];
        if (read.rows != stage.rows() || read.row_bytes != made.row_bytes) return std::nullopt;
        const Range for_thread = reader.kernel().input_rows(input, reader.thread_rows);
        const Range for_band = reader.kernel().input_rows(input, reader.band_rows);
        if (for_thread.empty() || for_band.empty()) return std::nullopt;
        stage.thread_rows = stage.thread_rows.hull(for_thread);
        stage.band_rows = stage.band_rows.hull(for_band);
        ++reads;
      }
    }
    return reads == reads_[stage.output()] ? std::optional(stage) : std::nullopt;
  }

  bool pays(const Stages& stages, double fair_share) const {
    double cycles = 0, fair_cycles = 0;
    for (const Stage& stage : stages) {
      const double whole = stage.kernel().workload().cycles;
      cycles += whole * static_cast<double>(stage.thread_rows.size()) / stage.rows();
      fair_cycles += whole * fair_share;
    }
    return cycles <= fair_cycles * (1 + rules_.most_repeated_work) &&
           held_bytes(stages) <= rules_.band_bytes;
  }

  /// Gives the first stages back, if a chain that is full would start at a far larger tensor.
  Index count_from_a_bottleneck(const Stages& stages) const {
    std::set<Index> stored;
    Index bytes = 0, narrowest = 0, narrowest_count = 0;
    for (Index count = 1; count <= length(stages); ++count) {
      const Stage& stage = stages[count - 1];
      if (stored.erase(stage.output())) bytes -= stage.kernel().output().bytes();
      for (Index input = 0; input < length(stage.inputs()); ++input) {
        const Index tensor = stage.inputs()[input];
        const bool is_new = writers_[tensor] >= 0 && stored.insert(tensor).second;
        if (is_new) bytes += stage.kernel().inputs()[input].bytes();
      }
      if (count == 1 || bytes <= narrowest) std::tie(narrowest, narrowest_count) = {bytes, count};
    }
    const bool starts_well = bytes <= greater(rules_.large_bytes, kBottleneck * narrowest);
    return starts_well ? length(stages) : narrowest_count;
  }

  const Program& program_;
  const ChainingRules& rules_;
  const std::vector<Index>& table_;
  const Launches& launches_;
  /// By tensor. Only those in scratch memory have a writer here.
  std::vector<Index> writers_;
  std::vector<Index> reads_;
};

std::shared_ptr<const Launch> as_chain(const Stages& stages, const Program& program) {
  const Stage& last = stages.front();
  auto step = std::make_shared<Step>();
  step->outputs = last.launch->step->outputs;
  step->output_bytes = last.launch->step->output_bytes;

  ChainKernel::Config config;
  std::vector<Index> made;
  Index inner_bytes = 0;
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    std::vector<Index> sources;
    for (const Index tensor : stage->inputs()) {
      const auto source = std::find(made.begin(), made.end(), tensor);
      sources.push_back(source == made.end() ? -1 : source - made.begin());
      if (source == made.end()) step->inputs.push_back(tensor);
    }
    config.stages.push_back({stage->launch->work.kernel, std::move(sources)});
    made.push_back(stage->output());
    if (&*stage != &last) inner_bytes += stage->kernel().output().bytes();
  }

  // The band takes what room the thinnest one leaves.
  const double spare = static_cast<double>(program.chaining.band_bytes - held_bytes(stages));
  const double more_rows = std::clamp(spare / inner_bytes, 0.0, 1.0) * last.rows();
  const Index band = last.band_rows.size() + static_cast<Index>(more_rows);
  config.band_rows = clamped(band - band % last.kernel().workload().row_step, 1, last.rows());
  const std::shared_ptr<const Kernel> kernel = make_kernel<ChainKernel>(std::move(config));
  std::vector<Share> shares = share_out(*kernel, kernel->workload().window, program.threads);
  return std::make_shared<Launch>(Launch{{kernel, nullptr}, std::move(shares), step});
}

}  // namespace

std::vector<std::shared_ptr<const Launch>> form_chains(const Program& program,
                                                       const std::vector<Index>& table,
                                                       Launches& launches) {
  const auto is_large = [&](const Launch* launch) {
    const auto& kernel = launch->work.kernel;
    return kernel && kernel->output().bytes() > program.chaining.large_bytes * program.threads;
  };
  std::vector<std::shared_ptr<const Launch>> chains;
  if (std::none_of(launches.begin(), launches.end(), is_large)) return chains;

  const ChainFinder finder(program, table, launches);
  Launches result = launches;
  for (Index last = length(launches) - 1; last >= 0; --last) {
    if (result[last] == nullptr) continue;
    const Stages stages = finder.ending_at(last);
    if (length(stages) < 2) continue;
    for (const Stage& stage : stages) result[stage.position] = nullptr;
    result[last] = chains.emplace_back(as_chain(stages, program)).get();
  }
  result.erase(std::remove(result.begin(), result.end(), nullptr), result.end());
  launches = std::move(result);
  return chains;
}

}  // namespace opdock
