// Which steps run together, band by band, so that the tensors between them stay in the cache.
//
// A chain is grown backwards from its last step. The step that writes one of its inputs joins it
// if that tensor is too large for the cache and nothing outside the chain reads it. Each link
// then makes only the rows that the later ones need for one band of the result. Windows overlap,
// so those rows grow with every link, and with them the buffers and the work that neighbouring
// threads both do. The chain stops growing where either would pass its limit.
//
// The tensor at which a chain starts is stored whole. Networks widen and narrow in turns, so a
// chain that has stopped at a wide tensor gives links back until it starts at a narrow one.
#include "program/chaining.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "core/chain.hpp"

namespace opdock {
namespace {

/// How many times smaller a tensor must be for a chain to start there instead.
constexpr Index kBottleneck = 4;

/// A step that is being tried in a chain, with the rows that it makes for one thread and for the
/// thinnest band.
struct Link {
  Index position;
  const Step* step;
  const Work* work;
  Range thread_rows;
  Range band_rows;

  const Kernel& kernel() const { return *work->kernel; }
  const std::vector<Index>& inputs() const { return step->inputs; }
  Index output() const { return step->outputs[0]; }
  Index rows() const { return kernel().workload().window.rows.end; }
  Index held_bytes() const {
    return kernel().output().bytes() / rows() * band_rows.size() + kernel().workload().weight_bytes;
  }
};

/// From the last to the first.
using Links = std::vector<Link>;

Index held_bytes(const Links& links) {
  Index bytes = 0;
  for (const Link& link : links) bytes += link.held_bytes();
  return bytes;
}

class ChainFinder {
 public:
  ChainFinder(const Program& program, const std::vector<Index>& table,
              const std::vector<const Step*>& steps, const Works& works)
      : program_(program),
        rules_(program.chaining),
        table_(table),
        steps_(steps),
        works_(works),
        writers_(program.tensor_count, -1),
        reads_(program.tensor_count) {
    for (Index position = 0; position < length(steps); ++position) {
      const Step& step = *steps[position];
      for (const Index tensor : step.inputs) ++reads_[tensor];
      for (const Index tensor : step.outputs) {
        if (tensor >= program.first_scratch_tensor()) writers_[tensor] = position;
      }
    }
  }

  Links ending_at(Index last) const {
    Link first = link_at(last);
    if (!can_chain(first)) return {};
    const Index parts = lesser(program_.threads, first.rows());
    first.thread_rows = Range{0, first.rows()}.piece(parts / 2, parts);
    first.band_rows = thinnest_band(first);
    const double fair_share = static_cast<double>(first.thread_rows.size()) / first.rows();

    // Later steps come first, so that a step's readers have all had their turn.
    Links links{first};
    std::set<Index, std::greater<>> candidates;
    add_writers(first, candidates);
    while (!candidates.empty() && length(links) < rules_.most_stages) {
      const Index position = *candidates.begin();
      candidates.erase(candidates.begin());
      const std::optional<Link> link = feeding(position, links);
      if (!link) continue;
      links.push_back(*link);
      if (pays(links, fair_share)) {
        add_writers(*link, candidates);
      } else {
        links.pop_back();
      }
    }
    links.resize(count_from_a_bottleneck(links));
    return links;
  }

 private:
  Link link_at(Index position) const {
    return {position, steps_[position], works_[steps_[position]->work].get(), {}, {}};
  }

  /// A chain runs where its last step did, so it must not be moved past an update in place.
  bool can_chain(const Link& link) const {
    const Step& step = *link.step;
    const auto is_updated = [&](Index tensor) {
      return program_.writer_counts[tensor] > (tensor >= program_.first_scratch_tensor());
    };
    return link.work->kernel && link.kernel().workload().row_wise &&
           length(step.inputs) <= ChainKernel::kMostStageInputs &&
           program_.writer_counts[step.outputs[0]] == 1 &&
           std::none_of(step.inputs.begin(), step.inputs.end(), is_updated);
  }

  void add_writers(const Link& link, std::set<Index, std::greater<>>& candidates) const {
    for (const Index tensor : link.inputs()) {
      if (writers_[tensor] >= 0 && writers_[tensor] < link.position) {
        candidates.insert(writers_[tensor]);
      }
    }
  }

  /// The fewest rows that are worth a call, from the middle of the first image.
  Range thinnest_band(const Link& link) const {
    const Index height = table_[link.step->height];
    const Index width = greater(table_[link.step->width], 1);
    const Index count =
        round_up(divide_up(rules_.fewest_band_pixels, width), link.kernel().workload().row_step);
    const Index first = clamped(height, 0, link.rows()) / 2 / count * count;
    return {first, lesser(first + count, link.rows())};
  }

  /// The step at `position` as a link that makes just the rows that `later` ones read.
  std::optional<Link> feeding(Index position, const Links& later) const {
    Link link = link_at(position);
    if (!can_chain(link) || !could_feed_a_chain(program_, link.kernel())) return std::nullopt;
    const Extent& made = link.kernel().output();
    Index reads = 0;
    for (const Link& reader : later) {
      for (Index input = 0; input < length(reader.inputs()); ++input) {
        if (reader.inputs()[input] != link.output()) continue;
        const Extent& read = reader.kernel().inputs()[input];
        if (read.rows != link.rows() || read.row_bytes != made.row_bytes) return std::nullopt;
        const Range for_thread = reader.kernel().input_rows(input, reader.thread_rows);
        const Range for_band = reader.kernel().input_rows(input, reader.band_rows);
        if (for_thread.empty() || for_band.empty()) return std::nullopt;
        link.thread_rows = link.thread_rows.hull(for_thread);
        link.band_rows = link.band_rows.hull(for_band);
        ++reads;
      }
    }
    return reads == reads_[link.output()] ? std::optional(link) : std::nullopt;
  }

  /// Whether one thread's work stays near its `fair_share` of the whole, and the band in the cache.
  bool pays(const Links& links, double fair_share) const {
    double cycles = 0, fair_cycles = 0;
    for (const Link& link : links) {
      const double whole = link.kernel().workload().cycles;
      cycles += whole * static_cast<double>(link.thread_rows.size()) / link.rows();
      fair_cycles += whole * fair_share;
    }
    return cycles <= fair_cycles * (1 + rules_.most_repeated_work) &&
           held_bytes(links) <= rules_.band_bytes;
  }

  /// How many of the links to keep: all, unless a shorter chain would read far fewer bytes from
  /// tensors that are stored whole.
  Index count_from_a_bottleneck(const Links& links) const {
    std::set<Index> stored;
    Index bytes = 0, narrowest = 0, narrowest_count = 0;
    for (Index count = 1; count <= length(links); ++count) {
      const Link& link = links[count - 1];
      if (stored.erase(link.output())) bytes -= link.kernel().output().bytes();
      for (Index input = 0; input < length(link.inputs()); ++input) {
        const Index tensor = link.inputs()[input];
        const bool is_new = writers_[tensor] >= 0 && stored.insert(tensor).second;
        if (is_new) bytes += link.kernel().inputs()[input].bytes();
      }
      if (count == 1 || bytes <= narrowest) std::tie(narrowest, narrowest_count) = {bytes, count};
    }
    const bool starts_well = bytes <= greater(rules_.large_bytes, kBottleneck * narrowest);
    return starts_well ? length(links) : narrowest_count;
  }

  const Program& program_;
  const ChainingRules& rules_;
  const std::vector<Index>& table_;
  const std::vector<const Step*>& steps_;
  const Works& works_;
  /// By tensor. Only those in scratch memory have a writer here.
  std::vector<Index> writers_;
  std::vector<Index> reads_;
};

std::unique_ptr<Step> as_chain(const Links& links, const Program& program, Works& works) {
  const Link& last = links.front();
  auto step = std::make_unique<Step>();
  step->outputs = last.step->outputs;
  step->output_bytes = last.step->output_bytes;

  ChainKernel::Config config;
  std::vector<Index> made;
  Index inner_bytes = 0;
  for (auto link = links.rbegin(); link != links.rend(); ++link) {
    std::vector<Index> sources;
    for (const Index tensor : link->inputs()) {
      const auto source = std::find(made.begin(), made.end(), tensor);
      sources.push_back(source == made.end() ? -1 : source - made.begin());
      if (source == made.end()) step->inputs.push_back(tensor);
    }
    config.stages.push_back({link->work->kernel, std::move(sources)});
    made.push_back(link->output());
    if (&*link != &last) inner_bytes += link->kernel().output().bytes();
  }

  // The band takes what room the thinnest one leaves.
  const double spare = static_cast<double>(program.chaining.band_bytes - held_bytes(links));
  const double more_rows = std::clamp(spare / inner_bytes, 0.0, 1.0) * last.rows();
  const Index band = last.band_rows.size() + static_cast<Index>(more_rows);
  config.band_rows = clamped(band - band % last.kernel().workload().row_step, 1, last.rows());
  const std::shared_ptr<const Kernel> kernel = make_kernel<ChainKernel>(std::move(config));
  std::vector<Share> shares = share_out(*kernel, kernel->workload().window, program.threads);
  step->work = length(works);
  works.push_back(std::make_shared<Work>(Work{kernel, nullptr, std::move(shares)}));
  return step;
}

}  // namespace

bool could_feed_a_chain(const Program& program, const Kernel& kernel) {
  return kernel.workload().row_wise &&
         kernel.output().bytes() > program.chaining.large_bytes * program.threads;
}

std::vector<std::unique_ptr<Step>> form_chains(const Program& program,
                                               const std::vector<Index>& table,
                                               std::vector<const Step*>& steps, Works& works) {
  const auto could_feed = [&](const std::shared_ptr<const Work>& work) {
    return work && work->kernel && could_feed_a_chain(program, *work->kernel);
  };
  std::vector<std::unique_ptr<Step>> chains;
  if (std::none_of(works.begin(), works.end(), could_feed)) return chains;

  const ChainFinder finder(program, table, steps, works);
  std::vector<const Step*> result = steps;
  for (Index last = length(steps) - 1; last >= 0; --last) {
    if (result[last] == nullptr) continue;
    const Links links = finder.ending_at(last);
    if (length(links) < 2) continue;
    for (const Link& link : links) result[link.position] = nullptr;
    result[last] = chains.emplace_back(as_chain(links, program, works)).get();
  }
  result.erase(std::remove(result.begin(), result.end(), nullptr), result.end());
  steps = std::move(result);
  return chains;
}

}  // namespace opdock
