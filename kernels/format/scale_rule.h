// From a block's range to its scale: the one copy of this arithmetic, for scalar, SIMD and device code.
#pragma once

#include "kernels/base/portability.h"
#include "kernels/format/recipe.h"
#include "kernels/format/rounding.h"
#include "kernels/format/scale_storage.h"

namespace quantd {

// With a vector `F`, each lane is another block.
template <class F>
struct BlockScale {
  F scale{};  // Stored.
  F zero{};   // Stored, unless the zero kind is kNone.

  // A value is multiplied by the factor, or divided where `divides` is set. The shift is subtracted before
  // that if the zero kind ShiftsFirst, and otherwise added after.
  F shift{};
  F factor{};
  MaskOf<F> divides{};

  MaskOf<F> overflows{};  // The scale or the zero is not finite, so the block cannot be stored.
};

// Whether the rule needs a block's minimum and maximum. If not, its largest magnitude is enough.
QUANTD_INLINE constexpr bool NeedsMinAndMax(const Recipe& recipe) {
  return recipe.rule == Rule::kMinmax || IsHqq(recipe.rule);
}

// What a two-level rule stores as `global_scale`, from the whole tensor's range. Other rules ignore it.
QUANTD_INLINE float GlobalScale(const Recipe& recipe, float low, float high) {
  constexpr float kRange = 448.0F * 6.0F;
  const float largest = Max(Abs(low), Abs(high));
  if (recipe.rule == Rule::kTwoLevel) return largest / kRange == 0 ? 1.0F : largest / kRange;
  const DType math = recipe.scale_math;
  const float smallest_normal = math == DType::kF16 ? 0x1p-14F : 0x1p-126F;
  const float narrow = RoundTo(math, RoundTo(math, 1.0F / Max(largest, smallest_normal)) * kRange);
  if (!IsNonFinite(narrow) && narrow > 0) return narrow;  // A given range can be too large for f16.
  const float wide = (1.0F / largest) * kRange;
  return IsNonFinite(wide) ? 1.0F : wide;
}

namespace scale_detail {

template <class F>
QUANTD_INLINE F OneUnlessFinite(F x) {
  return IsNonFinite(x) ? Splat<F>(1.0F) : x;
}

// `raw` is in the dtype of scale arithmetic, or in f32 if the stored dtype has 8 bits.
template <class F>
QUANTD_INLINE F Guarded(const Recipe& recipe, F raw) {
  const F value = Splat<F>(recipe.guard.value);
  F scale = recipe.guard.kind == Guard::Kind::kFloor ? Max(raw, value) : raw;
  if (recipe.scale_storage != recipe.scale_math) scale = RoundToScale(recipe.scale_storage, scale);
  if (recipe.guard.kind == Guard::Kind::kZeroToValue) return scale == 0.0F ? value : scale;
  return scale;
}

// 127 + ceil(log2(x) rounded to f32), and at least 0. Just above a power of two, that rounding loses the
// excess.
template <class F>
QUANTD_INLINE BitsOf<F> BiasedCeilOfLog2(F x) {
  const F scaled = x < 1.0F ? x * 0x1p24F : x;  // No longer subnormal.
  const F floor = SmallToFloat<F>(ToBits(scaled) >> 23) - (x < 1.0F ? Splat<F>(127 + 24) : Splat<F>(127));
  const F excess = BitCast<F>((ToBits(scaled) & 0x007F'FFFFU) | ToBits(1.0F)) - 1.0F;
  const F ceiling = floor + excess * 1.442695F > floor ? floor + 1.0F : floor;
  return SmallToInteger(Max(ceiling + 127.0F, F{}));
}

template <class F>
QUANTD_INLINE void SetMxScale(const Recipe& recipe, F largest, BlockScale<F>& block) {
  const ElementTraits element = TraitsOf(recipe.element);
  if (recipe.rule == Rule::kPow2Rceil) {
    const BitsOf<F> exponent = BiasedCeilOfLog2(largest / static_cast<float>(element.max));
    block.scale = ScaleFromStorage<F>(DType::kF8E8M0, exponent);
    block.factor = exponent == 0U ? Splat<F>(1.0F) : block.scale;
    return;
  }
  const DType math = recipe.scale_math;
  if (recipe.rule == Rule::kPow2From175) {
    // A quarter of the mantissa's range carries into the exponent from 1.75 up.
    const uint32_t mantissa_range = math == DType::kF32 ? 1U << 23 : math == DType::kF16 ? 1U << 10 : 1U << 7;
    largest = FromStorage<F>(math, (ToStorage(math, largest) + mantissa_range / 4) & ~(mantissa_range - 1));
    largest = Min(largest, Splat<F>(LargestFinite(math)));
  }
  const BitsOf<F> headroom = BitsOf<F>{} + static_cast<uint32_t>(element.max_exponent);
  block.scale = ScaleFromStorage<F>(DType::kF8E8M0, Max(ToBits(largest) >> 23, headroom) - headroom);
  if (recipe.rule == Rule::kPow2Floor) {
    block.factor = Max(block.scale, Splat<F>(0x1p-126F));
    return;
  }
  if (math == DType::kF16) block.scale = block.scale < 0x1p-24F ? Splat<F>(1.0F) : block.scale;
  block.factor = block.scale;
}

template <class F>
QUANTD_INLINE void SetSymmetricScale(const Recipe& recipe, F largest, float global, BlockScale<F>& block) {
  const ElementTraits element = TraitsOf(recipe.element);
  const auto highest = static_cast<float>(element.max);
  if (recipe.rule == Rule::kInverse) {
    block.factor = OneUnlessFinite((1.0F / largest) * highest);
    block.scale = Guarded(recipe, 1.0F / block.factor);
    return;
  }
  const float divisor =
      recipe.rule == Rule::kAbsmax ? static_cast<float>(element.max - element.min) / 2 : highest;
  const F raw = RoundTo(recipe.scale_math, largest / divisor);
  if (recipe.rule == Rule::kTwoLevel) {
    block.scale = Guarded(recipe, raw / global);
    block.factor = OneUnlessFinite((1.0F / global) / block.scale);
  } else if (recipe.rule == Rule::kTwoLevelInverse) {
    block.scale = Guarded(recipe, raw * global);
    block.factor = block.scale / global;
  } else {
    block.scale = Guarded(recipe, raw);
    if (recipe.rule == Rule::kPow2Ceil)
      block.scale = BitCast<F>((ToBits(block.scale) + 0x007F'FFFFU) & kExponentBits);
    block.factor = block.scale;
  }
}

template <class F>
QUANTD_INLINE void SetMinmaxScale(const Recipe& recipe, F low, F high, BlockScale<F>& block) {
  const ElementTraits element = TraitsOf(recipe.element);
  const auto span = static_cast<float>(element.max - element.min);
  const DType math = recipe.scale_math;
  if (recipe.zero == Zero::kMin) low = RoundTo(recipe.scale_storage, low);
  if (!ShiftsFirst(recipe.zero)) {
    low = Min(low, F{});
    high = Max(high, F{});
  }
  const F raw = RoundTo(math, RoundTo(math, high - low) / span);
  block.scale = Guarded(recipe, raw);
  block.factor = block.scale;

  if (recipe.zero == Zero::kMin) {
    block.zero = low;
    block.shift = low;
  } else if (recipe.zero == Zero::kMid) {
    // The shift is rebuilt from the stored zero, as torchao does, and so is not quite `low`.
    const F half_range = block.scale * ((span + 1) / 2);  // Exact: that is a power of two.
    block.zero = RoundTo(math, low + half_range);
    block.shift = RoundTo(math, block.zero - half_range);
  } else {
    const F zero =
        RoundToElement(element, RoundTo(math, static_cast<float>(element.min) - RoundTo(math, low / raw)));
    block.zero = (low == 0.0F && raw == 0.0F) ? F{} : zero;
    block.shift = block.zero;
  }
}

}  // namespace scale_detail

// For most rules `low` and `high` are the block's minimum and maximum, with -0 counted as less than +0;
// unless NeedsMinAndMax, `high` is the largest magnitude and `low` is unused. Two rules take other things in
// their place: kGiven the caller's offset and scale, and HQQ the zero and factor that its solver found.
template <class F>
QUANTD_INLINE BlockScale<F> ComputeBlockScale(const Recipe& recipe, F low, F high, float global_scale) {
  BlockScale<F> block;
  if (recipe.rule == Rule::kMinmax) {
    scale_detail::SetMinmaxScale(recipe, low, high, block);
  } else if (IsMx(recipe.rule)) {
    scale_detail::SetMxScale(recipe, high, block);
  } else if (recipe.rule == Rule::kGiven) {
    block.scale = block.factor = high;
    if (recipe.zero == Zero::kOffset) block.zero = block.shift = Rint(low);
  } else if (IsHqq(recipe.rule)) {
    block = {RoundTo(recipe.scale_storage, 1.0F / high), RoundTo(recipe.scale_storage, low), low, high};
    block.overflows = IsNonFinite(low);  // Rounding can turn some NaNs into numbers.
  } else {
    scale_detail::SetSymmetricScale(recipe, high, global_scale, block);
  }

  if (recipe.apply == Apply::kDivide) {
    block.divides = !block.divides;
  } else if (recipe.apply == Apply::kReciprocal) {
    // The reciprocal of a tiny f16 scale is infinite, and would saturate the whole block.
    const F reciprocal = RoundTo(recipe.element_math, 1.0F / block.factor);
    block.divides = IsNonFinite(reciprocal);
    block.factor = block.divides ? block.factor : reciprocal;
  }

  block.overflows = block.overflows || IsNonFinite(block.scale) || IsNonFinite(block.zero);
  return block;
}

}  // namespace quantd
