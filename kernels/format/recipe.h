// A scheme resolved for one input dtype: all that a kernel needs, as plain data that can be a launch
// argument.
#pragma once

#include <cstdint>

#include "kernels/format/dtype.h"
#include "kernels/format/element.h"
#include "kernels/format/scheme.h"

namespace quantd {

// How a row's codes lie in bytes. Words are little-endian, so every packing can be described by its bytes.
struct CodeStorage {
  int bits = 8;
  int bias = 0;             // Added to an integer code; the low `bits` of the sum are stored.
  bool high_first = false;  // Whether a byte's first code is in its high bits.
  int transposed_word_bytes =
      0;  // Unless 0, the row is cut into words of this size, each in a plane of its own.
};

struct Recipe {
  DType input = DType::kF32;
  Element element = Element::kI8;
  Rule rule = Rule::kCast;
  Guard guard;  // Never kZeroToEpsilon, and its value is already rounded.
  Zero zero = Zero::kNone;
  DType scale_math = DType::kF32;
  DType scale_storage = DType::kF32;  // A working float, kF8E4M3 or kF8E8M0.
  DType element_math = DType::kF32;
  Apply apply = Apply::kDivide;
  Packing packing = Packing::kPlain;
  CodeStorage codes;
};

// `input` must be a working float.
Recipe MakeRecipe(const Scheme& scheme, DType input);

// The dtype that a kCast recipe writes.
QUANTD_INLINE constexpr DType CastTarget(const Recipe& recipe) {
  return recipe.element == Element::kF16 ? DType::kF16 : DType::kF32;
}

// What dequantizing yields unless another dtype is asked for. FBGEMM's rows give f32.
QUANTD_INLINE constexpr DType DequantizedDType(const Recipe& recipe) {
  return recipe.zero == Zero::kMin ? DType::kF32 : recipe.input;
}

QUANTD_INLINE constexpr int64_t StoredScaleBytes(const Recipe& recipe) {
  return IsWorkingFloat(recipe.scale_storage) ? WorkingFloatBytes(recipe.scale_storage) : 1;
}

}  // namespace quantd
