// A quantization format as a row of data. docs/formats.md defines each field's arithmetic.
#pragma once

#include <cstdint>

#include "kernels/format/element.h"

namespace quantd {

// The values that share a scale.
struct Block {
  static constexpr int64_t kWhole = 0;

  int64_t rows = 1;
  int64_t columns = kWhole;
  bool partial = false;  // Whether blocks at the edges may be smaller.
};

// How a block's range becomes a raw scale.
enum class Rule : uint8_t {
  kCast,     // No scale.
  kAbsmax,   // The largest magnitude over half the element's range.
  kMinmax,   // The block's range over the element's range.
  kInverse,  // The factor comes first, and the scale is its reciprocal.
};

// What keeps a scale away from zero.
struct Guard {
  enum class Kind : uint8_t {
    kNone,
    kFloor,          // At least `value`.
    kZeroToValue,    // `value` in place of zero.
    kZeroToEpsilon,  // The scale type's epsilon in place of zero.
  };

  Kind kind = Kind::kNone;
  float value = 0;
};

// What is stored beside the scale.
enum class Zero : uint8_t {
  kNone,
  kMid,  // The value of the middle code.
  kMin,  // The value of code 0.
};

// A dtype, in terms of the input's.
enum class Precision : uint8_t {
  kInput,
  kInputWideningF16,  // The input's, but f32 for f16.
  kF32,
  kF16,
};

// How the factor meets a value. The three round differently.
enum class Apply : uint8_t { kDivide, kReciprocal, kMultiply };

enum class Packing : uint8_t {
  kPlain,     // One code a byte.
  kTinygemm,  // Two codes a byte, the first in the high nibble; scales and zeros paired and transposed.
  kFused,     // Each row's codes, then its scale and zero.
  kOffset32,  // 32-bit words of codes counted from the lowest one.
};

struct Scheme {
  Element element = Element::kI8;
  Block block;
  Rule rule = Rule::kCast;
  Guard guard;
  Zero zero = Zero::kNone;
  Precision scale_math = Precision::kF32;
  Precision scale_storage = Precision::kF32;
  Precision element_math = Precision::kF32;
  Apply apply = Apply::kDivide;
  Packing packing = Packing::kPlain;
};

}  // namespace quantd
