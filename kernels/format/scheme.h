// A quantization format as a row of data. docs/formats.md defines each field's arithmetic.
#pragma once

#include <cstdint>

#include "kernels/format/element.h"

namespace quantd {

inline constexpr int64_t kMaxGroupColumns = int64_t{1} << 40;

// The values that share a scale.
struct Block {
  static constexpr int64_t kWhole = 0;

  int64_t rows = 1;
  int64_t columns = kWhole;
  bool partial = false;  // Whether blocks at the edges may be smaller.

  bool operator==(const Block&) const = default;
};

// How a block's range becomes a raw scale.
enum class Rule : uint8_t {
  kCast,             // No scale.
  kAbsmax,           // The largest magnitude over half the element's range.
  kAbsmaxQmax,       // The largest magnitude over the element's maximum.
  kMinmax,           // The block's range over the element's range.
  kInverse,          // The factor comes first, and the scale is its reciprocal.
  kGiven,            // The caller supplies the scale.
  kPow2Floor,        // MX: the largest magnitude's exponent, less the element's largest.
  kPow2Rceil,        // MX: kAbsmaxQmax rounded up to a power of two, by way of an f32 logarithm.
  kPow2From175,      // MX: like kPow2Floor, but a mantissa from 1.75 up rounds up.
  kPow2Ceil,         // kAbsmaxQmax, guarded, then rounded up to a power of two exactly.
  kTwoLevel,         // NVFP4: relative to a global scale.
  kTwoLevelInverse,  // NVFP4, with the global scale stored as its reciprocal.
  kHqq,              // torchao's copy of HQQ's solver.
  kHqqLibrary,       // HQQ's own.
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

  bool operator==(const Guard&) const = default;
};

// What is stored beside the scale.
enum class Zero : uint8_t {
  kNone,
  kMid,     // The value of the middle code.
  kMin,     // The value of code 0.
  kInt,     // The code of 0, added before a value is rounded.
  kOffset,  // The code of 0, added after.
  kCode,    // The code of 0, with a fraction.
};

// A dtype, maybe in terms of the input's.
enum class Precision : uint8_t {
  kInput,
  kInputWideningF16,  // The input's, but f32 for f16.
  kF32,
  kF16,  // This and the rest are for stored scales only.
  kE4M3,
  kE8M0,
};

// How the factor meets a value. The three round differently.
enum class Apply : uint8_t { kDivide, kReciprocal, kMultiply };

enum class Packing : uint8_t {
  kPlain,          // One code a byte.
  kNibbles,        // Two codes a byte, the first in the low nibble.
  kOffsetNibbles,  // Two codes a byte, counted from the lowest one, the first in the high nibble.
  kTinygemm,       // Two codes a byte, the first in the high nibble; scales and zeros paired and transposed.
  kFused,          // Each row's codes, then its scale and zero.
  kOffset32,  // 32-bit words of codes counted from the lowest one; zeros likewise, but packed along the rows.
  kTransposed,  // One code a byte, with every part transposed.
  kGemlite8,    // Words of this many bits, with every part transposed.
  kGemlite16,
  kGemlite32,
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

  bool operator==(const Scheme&) const = default;
};

QUANTD_INLINE constexpr bool IsHqq(Rule rule) { return rule == Rule::kHqq || rule == Rule::kHqqLibrary; }
QUANTD_INLINE constexpr bool IsTwoLevel(Rule rule) {
  return rule == Rule::kTwoLevel || rule == Rule::kTwoLevelInverse;
}
QUANTD_INLINE constexpr bool IsMx(Rule rule) {
  return rule == Rule::kPow2Floor || rule == Rule::kPow2Rceil || rule == Rule::kPow2From175;
}

// Whether a value has its zero's place subtracted before it is scaled. Other zeros are added afterwards.
QUANTD_INLINE constexpr bool ShiftsFirst(Zero zero) { return zero == Zero::kMid || zero == Zero::kMin; }

}  // namespace quantd
