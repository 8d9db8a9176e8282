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
};

struct Recipe {
  DType input = DType::kF32;
  Element element = Element::kI8;
  Rule rule = Rule::kCast;
  Guard guard;  // Never kZeroToEpsilon, and a floor is already rounded to `scale_math`.
  Zero zero = Zero::kNone;
  DType scale_math = DType::kF32;
  DType scale_storage = DType::kF32;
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

}  // namespace quantd
