// The stages that a run of blocks passes through while it is in cache: measure, scale, encode. simd/
// implements them once, and is compiled for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/format/recipe.h"

namespace quantd::cpu {

// Blocks of equal width that follow one another in the input.
struct Run {
  const std::byte* input = nullptr;
  int64_t first_block = 0;  // In the BlockTable.
  int64_t blocks = 0;
  int64_t width = 0;
};

// How a block's values meet its factor.
enum class Method : int32_t {
  kMultiply,
  kDivide,
  // Stands in for a division of two bf16 values: the factor is the divisor's f32 reciprocal. Such a quotient
  // is never within 2^-17 of halfway between two bf16 values, so the product's error cannot change how it
  // rounds.
  kMultiplyForQuotient,
};

// What the stages hand to each other, one column for each block.
struct alignas(64) BlockTable {
  static constexpr int64_t kCapacity = 256;

  // From `measure`: unsigned keys that sort as the values do.
  uint32_t low[kCapacity];
  uint32_t high[kCapacity];

  // From `scale`: the fields of BlockScale, with the scale and zero as they are stored.
  uint32_t scale[kCapacity];
  uint32_t zero[kCapacity];
  float shift[kCapacity];
  float factor[kCapacity];
  Method method[kCapacity];
  int32_t overflows[kCapacity];
};

struct ScaleFaults {
  bool non_finite = false;
  bool overflows = false;  // BlockTable::overflows says where.
};

struct CodeTarget {
  std::byte* codes = nullptr;
  int64_t block_stride = 0;
};

// The stages for one recipe.
struct Stages {
  // With `merge`, widens the ranges that the table already holds.
  void (*measure)(const Run& run, bool merge, BlockTable& table) = nullptr;

  ScaleFaults (*scale)(const Recipe& recipe, int64_t blocks, BlockTable& table) = nullptr;

  // Encoding is bound by arithmetic and measuring by memory, so this also prefetches the input that lies
  // `prefetch_bytes` ahead, for the next `measure`.
  void (*encode)(const Recipe& recipe, const Run& run, const BlockTable& table, CodeTarget target,
                 int64_t prefetch_bytes) = nullptr;

  // All that a kCast recipe needs. Returns the largest magnitude in the input; NaN counts as the largest.
  // `bypass_cache` saves reading the output's memory before it is overwritten.
  float (*cast)(const std::byte* input, int64_t count, std::byte* output, bool bypass_cache) = nullptr;
};

using StageSelector = Stages (*)(const Recipe& recipe);

// clang-format off
namespace baseline { Stages SelectStages(const Recipe& recipe); }
namespace avx2     { Stages SelectStages(const Recipe& recipe); }
namespace avx512   { Stages SelectStages(const Recipe& recipe); }
// clang-format on

}  // namespace quantd::cpu
