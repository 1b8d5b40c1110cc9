#pragma once

#include <string>

#include "movement/axes.hpp"
#include "movement/microkernels.hpp"

namespace opdock {

/// Builds each output row from one input row, and each pixel from one input pixel, as tables say.
/// The kernels of remappings.hpp make those tables, and are the only way to get one.
///
/// Window: output rows.
class RemapKernel final : public Kernel {
 public:
  /// In a table, stands for a row or a pixel of `fill`.
  static constexpr Index kFilled = -1;

  struct Config {
    ImageShape input;
    /// The input row of each output row, counted through the batch; likewise for columns.
    std::vector<Index> rows;
    std::vector<Index> columns;
    /// Channels of `fill` that go before and after each pixel's own.
    Index before;
    Index after;
    /// The bytes of one element.
    std::string fill;
  };

  void configure(Config config);
  const char* name() const override { return "remap"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index input, Range output_rows) const override;

 private:
  /// Neighbouring output pixels that are one piece of the input row, or are all filled.
  struct Segment {
    Index column;
    Index pixels;
  };

  Index bytes_filled_at_once() const;
  void find_segments();
  /// For each byte of an output row, the byte of the input row that it comes from, or kFilled.
  std::vector<Index> byte_sources() const;
  /// Adds 16 bytes to the shuffle's tables, unless their `sources` lie too far apart.
  bool add_to_shuffle(const Index* sources);
  void plan_shuffle();
  void copy_run(const std::byte* source, std::byte* target, Index bytes) const;
  void build_row(const std::byte* source, std::byte* target) const;

  Config config_;
  /// As much of a row of `fill` as is ever read.
  std::vector<std::byte> filled_row_;
  /// Empty if the row is copied pixel by pixel.
  std::vector<Segment> segments_;

  /// The tables of a RowShuffle, if that is the way to build a row.
  std::vector<Index> offsets_;
  std::vector<std::uint8_t> picks_;
  const MovementMicrokernels* micro_ = &movement_microkernels();
};

}  // namespace opdock
