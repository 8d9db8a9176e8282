// From a value to its code and back: the one copy of this arithmetic, for scalar, SIMD and device code.
#pragma once

#include "kernels/format/element.h"
#include "kernels/format/scale_rule.h"

namespace quantd {

// compressed-tensors packs e2m1 by comparing with 0, which loses the sign of an exact -0.
QUANTD_INLINE constexpr bool DropsSignOfZero(const Recipe& recipe) {
  return recipe.element == Element::kE2M1 &&
         (recipe.rule == Rule::kPow2From175 || recipe.rule == Rule::kTwoLevelInverse);
}

// The value that is encoded for `x`.
template <class F>
QUANTD_INLINE F ScaleValue(const Recipe& recipe, const BlockScale<F>& block, F x) {
  const DType math = recipe.element_math;
  if (ShiftsFirst(recipe.zero)) x = RoundTo(math, x - block.shift);
  const F scaled = RoundTo(math, block.divides ? x / block.factor : x * block.factor);
  if (recipe.zero == Zero::kOffset) return Rint(scaled) + block.shift;
  if (recipe.zero == Zero::kInt || recipe.zero == Zero::kCode) return RoundTo(math, scaled + block.shift);
  return DropsSignOfZero(recipe) ? scaled + 0.0F : scaled;
}

// The bits that are stored for a scaled value, or for a kInt zero.
template <class F>
QUANTD_INLINE BitsOf<F> EncodeValue(const Recipe& recipe, F scaled) {
  const ElementTraits element = TraitsOf(recipe.element);
  if (element.is_float()) return EncodeFloat(element, scaled);
  const BitsOf<F> code =
      SmallToInteger(RoundToElement(element, scaled)) + static_cast<uint32_t>(recipe.codes.bias);
  return code & ((1U << recipe.codes.bits) - 1);
}

// The number that stored bits stand for.
template <class F>
QUANTD_INLINE F DecodeValue(const Recipe& recipe, BitsOf<F> stored) {
  const ElementTraits element = TraitsOf(recipe.element);
  if (element.is_float()) return DecodeFloat<F>(element, stored);
  if (element.min == 0 || recipe.codes.bias != 0)
    return SmallToFloat<F>(stored - static_cast<uint32_t>(recipe.codes.bias));
  const uint32_t sign = 1U << (recipe.codes.bits - 1);
  return SmallToFloat<F>((stored ^ sign) - sign);
}

// Rounds to `output`, where a value too large for it becomes the largest that it holds.
template <class F>
QUANTD_INLINE F RoundSaturating(DType output, F value) {
  const F largest = Splat<F>(LargestFinite(output));
  return RoundTo(output, Min(Max(value, -largest), largest));
}

// `code` is a DecodeValue; `scale` and `zero` are the block's stored ones. All must be finite.
template <class F>
QUANTD_INLINE F DequantizeValue(const Recipe& recipe, DType output, F code, F scale, F zero,
                                float global_scale) {
  if (recipe.rule == Rule::kTwoLevel) scale = RoundSaturating(DType::kF32, scale * global_scale);
  if (recipe.rule == Rule::kTwoLevelInverse) scale = RoundSaturating(DType::kF32, scale / global_scale);
  if (recipe.zero == Zero::kMid)
    return RoundSaturating(output, RoundTo(recipe.input, (code - 8.0F) * scale) + zero);
  // The product of a byte and an f16 is exact, so this is FBGEMM's fused multiply-add.
  if (recipe.zero == Zero::kMin) return RoundSaturating(output, code * scale + zero);
  if (recipe.zero == Zero::kCode) code = RoundSaturating(recipe.scale_storage, code - zero);
  if (recipe.zero == Zero::kInt || recipe.zero == Zero::kOffset) code = code - zero;
  return RoundSaturating(output, code * scale);
}

// Whether clamping moves a scaled value by more than rounding would have: over half a step past the last
// code.
template <class F>
QUANTD_INLINE MaskOf<F> IsClipped(const Recipe& recipe, F scaled) {
  const ElementTraits element = TraitsOf(recipe.element);
  const float half_step =
      element.is_float() ? PowerOfTwo(element.max_exponent - element.mantissa_bits - 1) : 0.5F;
  return scaled > static_cast<float>(element.max) + half_step ||
         scaled < static_cast<float>(element.min) - half_step;
}

}  // namespace quantd
