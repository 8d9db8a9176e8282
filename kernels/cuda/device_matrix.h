// A matrix and its quantized parts as they lie in device memory.
//
// A row is padded to whole runs of 16 values with copies of its last value, which change no range, so a load
// can be 16 aligned bytes at any width. Codes are row-major and padded alike, whatever the packing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/base/portability.h"
#include "kernels/format/recipe.h"

namespace quantd::cuda {

inline constexpr int kRunValues = 16;
inline constexpr int kVectorBytes = 16;  // The widest load.

QUANTD_INLINE constexpr int RunInputBytes(DType input) {
  return kRunValues * static_cast<int>(WorkingFloatBytes(input));
}
QUANTD_INLINE constexpr int RunVectors(DType input) { return RunInputBytes(input) / kVectorBytes; }

// Each block has one scale record: its scale, then its zero if the zero kind ShiftsFirst. Other zeros have an
// array of their own.
QUANTD_INLINE constexpr int64_t ScaleRecordBytes(const Recipe& recipe) {
  return StoredScaleBytes(recipe) * (ShiftsFirst(recipe.zero) ? 2 : 1);
}
QUANTD_INLINE constexpr bool HasZeroArray(const Recipe& recipe) {
  return recipe.zero != Zero::kNone && !ShiftsFirst(recipe.zero);
}

// Whether records and zeros go down each column of blocks, and not along each row.
QUANTD_INLINE constexpr bool HasTransposedScales(const Recipe& recipe) {
  return recipe.packing == Packing::kTinygemm || recipe.codes.transposed_word_bytes > 0;
}

// The rows whose Zero::kInt zeros share a word.
QUANTD_INLINE constexpr int RowsPerZeroWord(const Recipe& recipe) { return recipe.codes.bits == 4 ? 8 : 4; }

// ValueFaults and ErrorSums, in the types that atomics take. Kernels only add to it, so it must start like
// this.
struct Tally {
  unsigned long long overflow_row = INT64_MAX;
  unsigned long long clipped = 0;
  unsigned long long flushed = 0;
  double signal = 0;
  double noise = 0;
  double weighted_signal = 0;
  double weighted_noise = 0;
  unsigned int largest_error_bits = 0;
  unsigned int non_finite = 0;  // When dequantizing: unsound.
};

struct DeviceMatrix {
  Recipe recipe;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;  // The values from one row to the next. Quantizing by a cast pads only the last row.

  bool blocks_span_all_rows = false;
  int64_t block_rows = 0;     // 1 if blocks span all rows: their scales are known, so each row stands alone.
  int64_t block_columns = 0;  // At most `columns`.
  int64_t blocks_per_row = 0;
  float global_scale = 1;
  bool wants_errors = false;
  const float* importance = nullptr;  // For each column, or null.

  // Unless `high` is null, these stand in for each block's own range, in row-major order. A null `low` is
  // zeros. ComputeBlockScale says what kGiven and HQQ keep here.
  const float* low = nullptr;
  const float* high = nullptr;

  // Each aligned to kVectorBytes.
  std::byte* values = nullptr;
  std::byte* codes = nullptr;
  std::byte* scales = nullptr;
  std::byte* zeros = nullptr;
  Tally* tally = nullptr;

  QUANTD_INLINE int64_t runs_per_row() const { return pitch / kRunValues; }
  QUANTD_INLINE int64_t block_runs() const { return CeilDiv(block_columns, kRunValues); }
  QUANTD_INLINE bool is_one_block() const { return blocks_span_all_rows && blocks_per_row == 1; }

  // A block's place in `low` and `high`.
  QUANTD_INLINE int64_t BlockIndex(int64_t block_row, int64_t block_column) const {
    if (blocks_span_all_rows) return is_one_block() ? 0 : block_column;
    return block_row * blocks_per_row + block_column;
  }

  // Its place in `scales`, and in `zeros` unless those are Zero::kInt.
  QUANTD_INLINE int64_t RecordIndex(int64_t block_row, int64_t block_column) const {
    return HasTransposedScales(recipe) ? block_column * rows + block_row
                                       : BlockIndex(block_row, block_column);
  }
};

}  // namespace quantd::cuda
