// Which inner loops are compiled with a recipe's choices as constants. Any other recipe runs the same
// arithmetic through general.h or DecodeAny, in vectors but several times slower. A new preset needs a row
// here only to be fast.
#pragma once

#include "kernels/format/recipe.h"
#include "kernels/format/value_rule.h"

namespace quantd::cpu::QUANTD_ISA {

QUANTD_INLINE constexpr DType Resolve(Precision precision, DType input) {
  if (precision == Precision::kInput) return input;
  if (precision == Precision::kE4M3) return DType::kF8E4M3;
  if (precision == Precision::kE8M0) return DType::kF8E8M0;
  return precision == Precision::kF16 ? DType::kF16 : DType::kF32;
}

// The scale rules of the presets with small blocks. For large ones the rule's speed does not matter.
struct ScaleTuning {
  Rule rule;
  Zero zero;
  Precision scale_math;
  Precision scale_storage;
  Precision element_math;
  Guard::Kind guard = Guard::Kind::kNone;
  Apply apply = Apply::kDivide;
};

inline constexpr Guard::Kind kFloor = Guard::Kind::kFloor;
inline constexpr Guard::Kind kReplace = Guard::Kind::kZeroToValue;
inline constexpr Precision kT = Precision::kInput;
inline constexpr Precision kF32 = Precision::kF32;

// clang-format off
inline constexpr ScaleTuning kScaleTunings[] = {
    {Rule::kAbsmax,          Zero::kNone,   kT,   kT,               kT,  kReplace},
    {Rule::kAbsmaxQmax,      Zero::kNone,   kF32, kF32,             kF32,kReplace},
    {Rule::kMinmax,          Zero::kMid,    kT,   kT,               kT,  kFloor},
    {Rule::kMinmax,          Zero::kInt,    kT,   kT,               kT,  kReplace},
    {Rule::kMinmax,          Zero::kOffset, kF32, kF32,             kF32,kReplace},
    {Rule::kMinmax,          Zero::kMin,    kF32, Precision::kF16,  kF32,kReplace, Apply::kReciprocal},
    {Rule::kGiven,           Zero::kNone,   kF32, kF32,             kF32},
    {Rule::kGiven,           Zero::kOffset, kF32, kF32,             kF32},
    {Rule::kPow2Floor,       Zero::kNone,   kF32, Precision::kE8M0, kF32},
    {Rule::kPow2Rceil,       Zero::kNone,   kF32, Precision::kE8M0, kF32},
    {Rule::kPow2From175,     Zero::kNone,   kT,   Precision::kE8M0, kT,  kReplace},
    {Rule::kTwoLevel,        Zero::kNone,   kF32, Precision::kE4M3, kF32,kFloor,   Apply::kMultiply},
    {Rule::kTwoLevelInverse, Zero::kNone,   kT,   Precision::kE4M3, kF32,kReplace},
};
// clang-format on

// How the tuned loops apply a factor.
enum class Method : uint8_t {
  kMultiply,
  kDivide,
  // Stands in for a division of two bf16 values, by the divisor's f32 reciprocal. Such a quotient is never
  // within 2^-17 of halfway between two bf16 values, so the product's error cannot change how it rounds.
  kBF16Quotient,
};

QUANTD_INLINE constexpr Method MethodOf(const Recipe& recipe) {
  if (recipe.apply != Apply::kDivide) return Method::kMultiply;
  const bool power_of_two = IsMx(recipe.rule) || recipe.rule == Rule::kPow2Ceil;
  if (recipe.element_math == DType::kBF16 && (power_of_two || recipe.scale_storage == DType::kBF16)) {
    return Method::kBF16Quotient;
  }
  return power_of_two ? Method::kMultiply : Method::kDivide;
}

QUANTD_INLINE constexpr bool UsesReciprocal(const Recipe& recipe) {
  return recipe.apply == Apply::kDivide && MethodOf(recipe) != Method::kDivide;
}

enum class Codes : uint8_t {
  kSigned8,
  kSigned4,
  kUnsigned8,
  kUnsigned4,
  kUnsigned2,
  kE4M3,
  kE5M2,
  kE2M1,
  kE2M1Unsigned0,
  kOther
};

QUANTD_INLINE constexpr Codes CodesOf(const Recipe& recipe) {
  if (recipe.element == Element::kE4M3) return Codes::kE4M3;
  if (recipe.element == Element::kE5M2) return Codes::kE5M2;
  const int bits = recipe.codes.bits;
  if (recipe.element == Element::kE2M1) {
    return bits != 4 ? Codes::kOther : DropsSignOfZero(recipe) ? Codes::kE2M1Unsigned0 : Codes::kE2M1;
  }
  if (TraitsOf(recipe.element).min == 0)
    return bits == 8 ? Codes::kUnsigned8 : bits == 4 ? Codes::kUnsigned4 : Codes::kUnsigned2;
  return bits == 8 ? Codes::kSigned8 : recipe.codes.bias != 0 ? Codes::kSigned4 : Codes::kOther;
}

// How many values in a row share a factor.
enum class Sharing : uint8_t { kStepOrMore, kSixteen, kOne };

struct EncodeTuning {
  Codes codes;
  Zero zero;
  Precision element_math;
  Method method;      // With bf16 arithmetic, kDivide stands for kBF16Quotient.
  Sharing narrowest;  // It is compiled for this and each wider one.
};

// clang-format off
inline constexpr EncodeTuning kEncodeTunings[] = {
    {Codes::kSigned8,       Zero::kNone,   kT,   Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kSigned8,       Zero::kNone,   kF32, Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kSigned8,       Zero::kNone,   kT,   Method::kDivide,   Sharing::kSixteen},
    {Codes::kSigned8,       Zero::kNone,   kF32, Method::kDivide,   Sharing::kOne},
    {Codes::kSigned8,       Zero::kOffset, kF32, Method::kDivide,   Sharing::kOne},
    {Codes::kSigned4,       Zero::kNone,   kT,   Method::kDivide,   Sharing::kSixteen},
    {Codes::kSigned4,       Zero::kInt,    kT,   Method::kDivide,   Sharing::kSixteen},
    {Codes::kSigned4,       Zero::kNone,   kF32, Method::kDivide,   Sharing::kOne},
    {Codes::kSigned4,       Zero::kOffset, kF32, Method::kDivide,   Sharing::kOne},
    {Codes::kUnsigned4,     Zero::kMid,    kT,   Method::kDivide,   Sharing::kStepOrMore},
    {Codes::kUnsigned8,     Zero::kMin,    kF32, Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kUnsigned4,     Zero::kMin,    kF32, Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kUnsigned2,     Zero::kMin,    kF32, Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kE4M3,          Zero::kNone,   kT,   Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kE4M3,          Zero::kNone,   kF32, Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kE4M3,          Zero::kNone,   kT,   Method::kDivide,   Sharing::kStepOrMore},
    {Codes::kE4M3,          Zero::kNone,   kF32, Method::kDivide,   Sharing::kOne},
    {Codes::kE5M2,          Zero::kNone,   kF32, Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kE2M1,          Zero::kNone,   kF32, Method::kMultiply, Sharing::kSixteen},
    {Codes::kE2M1Unsigned0, Zero::kNone,   kT,   Method::kMultiply, Sharing::kStepOrMore},
    {Codes::kE2M1Unsigned0, Zero::kNone,   kT,   Method::kDivide,   Sharing::kStepOrMore},
    {Codes::kE2M1Unsigned0, Zero::kNone,   kF32, Method::kDivide,   Sharing::kSixteen},
};
// clang-format on

// Integer codes decode in only two ways: as kI8 does, from two's complement, or as kU8 does, less a bias.
QUANTD_INLINE constexpr Element DecodedAs(const Recipe& recipe) {
  const ElementTraits element = TraitsOf(recipe.element);
  if (element.is_float()) return recipe.element;
  return element.min == 0 || recipe.codes.bias != 0 ? Element::kU8 : Element::kI8;
}

// Of these, only e4m3 has codes that are no number, and only e2m1 is compiled for two-level scales.
struct DecodeTuning {
  Element element;  // By DecodedAs.
  int bits;
  Zero zero;
};

// clang-format off
inline constexpr DecodeTuning kDecodeTunings[] = {
    {Element::kI8,   8, Zero::kNone},
    {Element::kU8,   8, Zero::kNone},
    {Element::kU8,   8, Zero::kMin},
    {Element::kU8,   4, Zero::kNone},
    {Element::kU8,   4, Zero::kInt},
    {Element::kU8,   4, Zero::kMid},
    {Element::kU8,   4, Zero::kMin},
    {Element::kE4M3, 8, Zero::kNone},
    {Element::kE2M1, 4, Zero::kNone},
};
// clang-format on

}  // namespace quantd::cpu::QUANTD_ISA
