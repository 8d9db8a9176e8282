// A matrix and its results as they lie in device memory.
//
// Kernels work in runs of 16 consecutive values. A row is padded to whole runs with copies of its last value,
// which change no range, so every load is 16 aligned bytes and no kernel masks single values. Run i of the
// input becomes run i of the codes.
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
QUANTD_INLINE constexpr int RunCodeBytes(int bits) { return kRunValues * bits / 8; }

// Each block has one scale record: its scale, then its zero if it has one.
QUANTD_INLINE constexpr int64_t ScaleRecordBytes(const Recipe& recipe) {
  if (recipe.rule == Rule::kCast) return 0;
  return WorkingFloatBytes(recipe.scale_storage) * (recipe.zero == Zero::kNone ? 1 : 2);
}

// Whether the records go down each column of blocks, and not along each row.
QUANTD_INLINE constexpr bool HasTransposedScales(const Recipe& recipe) {
  return recipe.packing == Packing::kTinygemm;
}

// ValueFaults, in the types that atomics take. Kernels only add to it, so it must start like this.
struct DeviceFaults {
  unsigned long long overflow_row = INT64_MAX;
  unsigned int non_finite = 0;
};

struct DeviceMatrix {
  Recipe recipe;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t runs_per_row = 0;  // Not for a cast: there the rows lie end to end, and only the last is padded.
  int64_t block_rows = 0;
  int64_t block_runs = 0;  // A block's width.
  int64_t blocks_per_row = 0;

  // Each aligned to kVectorBytes.
  const std::byte* input = nullptr;
  std::byte* codes = nullptr;
  std::byte* scales = nullptr;
  DeviceFaults* faults = nullptr;
};

}  // namespace quantd::cuda
