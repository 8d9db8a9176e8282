// The stages that a run of blocks passes through while it is in cache: measure, scale, encode. simd/
// implements them once, and is compiled for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/format/error_sums.h"
#include "kernels/format/recipe.h"

namespace quantd::cpu {

// Consecutive values that make up blocks of equal width, of which the last may be cut short.
struct Run {
  const std::byte* input = nullptr;
  int64_t count = 0;
  int64_t width = 0;
  int64_t first_block = 0;  // In the BlockTable.
};

// What the stages hand to each other, one column for each block.
struct alignas(64) BlockTable {
  static constexpr int64_t kCapacity = 1024;
  // Whole vectors may be read past the end. The slack also keeps the arrays out of each other's cache sets.
  static constexpr int64_t kSize = kCapacity + 48;

  // From `measure`: unsigned keys that sort as the values do.
  uint32_t low[kSize];
  uint32_t high[kSize];

  // From `scale`: the fields of BlockScale, and the scale and zero as they are stored.
  float scale[kSize];
  float zero[kSize];
  float shift[kSize];
  float factor[kSize];
  int32_t divides[kSize];
  int32_t overflows[kSize];
  uint32_t stored_scale[kSize];
  uint32_t stored_zero[kSize];
  float reciprocal[kSize];  // Of the factor, where `encode_tuned` multiplies instead of dividing.
};

// What `scale` works from.
struct ScaleInputs {
  int64_t blocks = 0;
  float global_scale = 1;
  bool measured = true;  // Whether the table has the blocks' keys.
  // Unless null, these stand in for the measured ranges: as in Given, or HQQ's zeros and factors. `low` may
  // be null alone. With `shared`, each is one value for all the blocks.
  const float* low = nullptr;
  const float* high = nullptr;
  bool shared = false;
};

struct ScaleReport {
  bool non_finite = false;
  bool overflows = false;  // BlockTable::overflows says where.
  bool ordinary = false;   // No block is so extreme that the short cuts of `encode_tuned` fail.
};

struct CodeTarget {
  std::byte* codes = nullptr;
  int64_t block_stride = 0;
};

// One step of HQQ's solver over whole blocks.
struct HqqPass {
  Run run;
  const float* factors = nullptr;
  float* zeros = nullptr;  // Read, then replaced.
  float shrinkage = 0;
  // The run starts a chunk of the tensor's OrderedMean of errors, and gets the lanes of each chunk that it
  // covers.
  int64_t chunk_rows = 0;
  float* chunk_sums = nullptr;
};

// The scale search over whole rows, each of blocks that are `width` wide but for the last.
struct SearchTask {
  static constexpr int64_t kMostLanes = 16;  // A multiple of this many rows wastes no lane.

  const std::byte* input = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t width = 0;
  float global_scale = 1;
  const float* importance = nullptr;  // For each column, and never null.
  const float* weights = nullptr;     // The TrialWeight of each.
  // Room for kMostLanes values of each of `scratch_columns + kMostLanes` columns.
  float* scratch = nullptr;
  int64_t scratch_columns = 0;
  float* low = nullptr;  // Written for each block, row-major.
  float* high = nullptr;
};

// The importance of a run's values, if `of_columns` is not null. The run may go on into later rows.
struct RunImportance {
  const float* of_columns = nullptr;
  int64_t columns = 0;
  int64_t first_column = 0;
};

// Finding the ranges of values of one dtype. Those that return bool say whether all were finite.
struct RangeStages {
  static constexpr int64_t kMostColumns = 4096;

  // With `merge`, widens the ranges that the table already holds.
  void (*measure)(const Run& run, bool merge, BlockTable& table) = nullptr;
  // From the keys that `measure` leaves in the table.
  bool (*read_ranges)(const uint32_t* low_keys, const uint32_t* high_keys, int64_t count, float* low,
                      float* high) = nullptr;
  // For at most kMostColumns.
  bool (*measure_columns)(const std::byte* input, int64_t rows, int64_t columns, int64_t row_bytes,
                          float* low, float* high) = nullptr;
};

// The stages for one recipe and block width.
struct Stages {
  void (*measure)(const Run& run, bool merge, BlockTable& table) = nullptr;
  ScaleReport (*scale)(const Recipe& recipe, const ScaleInputs& inputs, BlockTable& table) = nullptr;

  // Null unless some preset needs these loops. Returns how many of the run's values it did: it may leave the
  // last block, or all. Encoding is bound by arithmetic and measuring by memory, so this also prefetches the
  // input that lies `prefetch_bytes` ahead, for the next `measure`.
  int64_t (*encode_tuned)(const Recipe& recipe, const Run& run, const BlockTable& table, CodeTarget target,
                          int64_t prefetch_bytes) = nullptr;

  // These take any recipe and width. A run's codes are contiguous, and fill whole bytes.
  void (*encode)(const Recipe& recipe, const Run& run, const BlockTable& table, std::byte* codes) = nullptr;
  void (*add_errors)(const Recipe& recipe, const Run& run, const BlockTable& table, float global_scale,
                     RunImportance importance, ErrorSums& sums) = nullptr;

  // Dequantizing: fills the table's scales and zeros from their stored forms, then decodes a run whose input
  // is codes. Both return false if something is not finite.
  bool (*load_scales)(const Recipe& recipe, int64_t blocks, BlockTable& table) = nullptr;
  bool (*decode)(const Recipe& recipe, const Run& run, const BlockTable& table, float global_scale,
                 DType dtype, std::byte* output) = nullptr;

  // For a kCast recipe. Returns the largest magnitude in the input; NaN counts as the largest. `bypass_cache`
  // saves reading the output's memory before it is overwritten.
  float (*cast)(const std::byte* input, int64_t count, std::byte* output, bool bypass_cache) = nullptr;

  void (*hqq_pass)(const Recipe& recipe, const HqqPass& pass) = nullptr;
  void (*search)(const Recipe& recipe, const SearchTask& task) = nullptr;
};

struct Kernels {
  Stages (*select)(const Recipe& recipe, int64_t width);
  RangeStages (*select_ranges)(DType dtype);
};

// clang-format off
namespace baseline { extern const Kernels kKernels; }
namespace avx2     { extern const Kernels kKernels; }
namespace avx512   { extern const Kernels kKernels; }
namespace neon     { extern const Kernels kKernels; }
// clang-format on

}  // namespace quantd::cpu
