// From a block's range to its scale: the one copy of this arithmetic, for scalar, SIMD and device code.
#pragma once

#include "kernels/base/portability.h"
#include "kernels/format/recipe.h"
#include "kernels/format/rounding.h"

namespace quantd {

// With a vector `F`, each lane is another block.
template <class F>
struct BlockScale {
  F scale{};  // Stored.
  F zero{};   // Stored, unless the zero kind is kNone.

  // A value x becomes (x - shift) * factor, or (x - shift) / factor where `divides` is set.
  F shift{};
  F factor{};
  MaskOf<F> divides{};

  MaskOf<F> overflows{};  // The scale or the zero is not finite, so the block cannot be stored.
};

// Whether the rule needs a block's minimum and maximum. If not, its largest magnitude is enough.
QUANTD_INLINE constexpr bool NeedsMinAndMax(const Recipe& recipe) { return recipe.rule == Rule::kMinmax; }

// Converts a result of scale arithmetic.
template <class F>
QUANTD_INLINE F FromScaleMath(const Recipe& recipe, DType dtype, F x) {
  return dtype == recipe.scale_math ? x : RoundTo(dtype, x);
}

template <class F>
QUANTD_INLINE F GuardScale(const Recipe& recipe, F raw) {
  const F value = Splat<F>(recipe.guard.value);
  const F scale = FromScaleMath(recipe, recipe.scale_storage,
                                recipe.guard.kind == Guard::Kind::kFloor ? Max(raw, value) : raw);
  if (recipe.guard.kind == Guard::Kind::kZeroToValue) return scale == 0.0F ? value : scale;
  return scale;
}

// `low` and `high` are the block's minimum and maximum, with -0 counted as less than +0. Unless
// NeedsMinAndMax, `high` is the largest magnitude and `low` is unused.
template <class F>
QUANTD_INLINE BlockScale<F> ComputeBlockScale(const Recipe& recipe, F low, F high) {
  const ElementTraits element = TraitsOf(recipe.element);
  const auto span = static_cast<float>(element.max - element.min);
  const DType math = recipe.scale_math;
  BlockScale<F> block;

  if (recipe.zero == Zero::kMin) low = RoundTo(recipe.scale_storage, low);
  if (recipe.rule == Rule::kInverse) {
    const F factor = (1.0F / high) * static_cast<float>(element.max);
    block.factor = IsNonFinite(factor) ? Splat<F>(1.0F) : factor;
    block.scale = GuardScale(recipe, RoundTo(math, 1.0F / block.factor));
  } else {
    const F raw = recipe.rule == Rule::kAbsmax ? high / (span / 2) : RoundTo(math, high - low) / span;
    block.scale = GuardScale(recipe, RoundTo(math, raw));
    block.factor = block.scale;
  }

  if (recipe.zero == Zero::kMin) {
    block.zero = low;
    block.shift = low;
  } else if (recipe.zero == Zero::kMid) {
    // The shift is rebuilt from the stored zero, as torchao does, and so is not quite `low`.
    const F half_range = block.scale * ((span + 1) / 2);  // Exact: that is a power of two.
    block.zero = RoundTo(math, low + half_range);
    block.shift =
        RoundTo(recipe.element_math, block.zero - FromScaleMath(recipe, recipe.element_math, half_range));
  }

  if (recipe.apply == Apply::kDivide) {
    block.divides = !block.divides;
  } else if (recipe.apply == Apply::kReciprocal) {
    // The reciprocal of a tiny f16 scale is infinite, and would saturate the whole block.
    const F reciprocal = RoundTo(recipe.element_math, 1.0F / block.factor);
    block.divides = IsNonFinite(reciprocal);
    block.factor = block.divides ? block.factor : reciprocal;
  }

  block.overflows = IsNonFinite(block.scale) || IsNonFinite(block.zero);
  return block;
}

// The value that is encoded for `x`.
QUANTD_INLINE float ScaleValue(const Recipe& recipe, const BlockScale<float>& block, float x) {
  const float shifted = recipe.zero == Zero::kNone ? x : RoundTo(recipe.element_math, x - block.shift);
  return RoundTo(recipe.element_math, block.divides ? shifted / block.factor : shifted * block.factor);
}

// The bits that are stored for a scaled value.
QUANTD_INLINE uint32_t EncodeValue(const Recipe& recipe, float scaled) {
  if (recipe.element == Element::kE4M3) return EncodeE4M3(scaled);
  const int code = EncodeInteger(TraitsOf(recipe.element), scaled) + recipe.codes.bias;
  return static_cast<uint32_t>(code) & ((1U << recipe.codes.bits) - 1);
}

}  // namespace quantd
