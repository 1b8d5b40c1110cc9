// The micro-kernels that move data. They know only the size of an element.
#pragma once

#include <cstdint>

#include "core/index.hpp"

namespace opdock {

/// Shuffles work on so many bytes, in each part of a vector on its own.
constexpr Index kSquareBytes = 16;
/// The index with which a shuffle picks zero.
constexpr std::uint8_t kNoByte = 0x80;

/// target[column][row] = source[row][column]. Strides count bytes.
struct TransposeBlock {
  const std::uint8_t* source;
  Index source_stride;
  std::uint8_t* target;
  Index target_stride;
  Index rows;
  Index columns;
  /// Whether to fetch the block that has the next columns into the cache meanwhile.
  bool prefetch;
  /// Whether whole lines of the target may go straight to memory, without being read first.
  bool streams = false;
};

/// The shuffles of a transpose between dense pixels of a few channels and a plane for each.
struct Regrouping {
  static constexpr Index kMostPlanes = 4;

  Index element_size;
  Index planes;
  bool to_planes;
  /// [result][operand][byte of the result]: the operand's byte that goes there, if any does.
  std::uint8_t picks[kMostPlanes][kMostPlanes][kSquareBytes];
};

/// A row that is put together from short pieces of another, 16 bytes at a time.
struct RowShuffle {
  /// For each 16 bytes: where their source starts, and which of its bytes each one is. kNoByte
  /// stands for the byte that `fill` has in that place.
  const Index* offsets;
  const std::uint8_t* picks;
  const std::uint8_t* fill;
  /// At least a vector. The last vector of the tables is for the row's last bytes.
  Index row_bytes;
};

struct MovementMicrokernels {
  Index vector_bytes;
  /// Whether it takes bytes a whole cache line at a time.
  bool transposes_byte_lines;

  void (*transpose)(const TransposeBlock&, Index element_size);
  /// Copies at least a vector. Unlike memcpy, it is no slower if the two are not aligned alike.
  void (*copy_run)(const std::uint8_t* source, std::uint8_t* target, Index bytes);
  /// The same for each row of the block.
  void (*copy_rows)(const TransposeBlock&, Index row_bytes);

  // These are null if the set cannot shuffle bytes.
  /// Each plane has at least a vector.
  void (*regroup)(const TransposeBlock&, const Regrouping&);
  void (*shuffle_row)(const RowShuffle&, const std::uint8_t* source, std::uint8_t* target);
};

// clang-format off
namespace portable { extern const MovementMicrokernels kMovementMicrokernels; }
namespace neon { extern const MovementMicrokernels kMovementMicrokernels; }
namespace avx2 { extern const MovementMicrokernels kMovementMicrokernels; }
namespace avx512 { MovementMicrokernels movement_table(); }
// clang-format on

/// The table of the active instruction set.
const MovementMicrokernels& movement_microkernels();

/// Strides count floats.
static inline void transpose_floats(const MovementMicrokernels& movement, const float* source,
                                    Index source_stride, Index rows, Index columns, float* target,
                                    Index target_stride, bool prefetch = false) {
  movement.transpose({reinterpret_cast<const std::uint8_t*>(source), bytes_of<float>(source_stride),
                      reinterpret_cast<std::uint8_t*>(target), bytes_of<float>(target_stride), rows,
                      columns, prefetch},
                     sizeof(float));
}

}  // namespace opdock
