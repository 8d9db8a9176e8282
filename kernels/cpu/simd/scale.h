// The scale rule, with a block in each lane.
#pragma once

#include "kernels/cpu/simd/measure.h"
#include "kernels/cpu/simd/tuning.h"
#include "kernels/cpu/stages.h"
#include "kernels/format/value_rule.h"

namespace quantd::cpu::QUANTD_ISA {

// The tuned loops clamp late, in 16 bits, and round to bf16 by a short cut. Both hold only for moderate
// values.
inline constexpr float kLargestScaled = 0x1p14F;
inline constexpr float kLargestShifted = 0x1p100F;

QUANTD_INLINE Floats LoadGiven(const float* given, bool shared, int64_t at, int64_t count) {
  if (given == nullptr) return Floats{};
  return shared ? Splat<Floats>(*given) : LoadSome<Floats>(given + at, (count - at) * 4);
}

// `low` and `high` are the measured ones. A scale that came from them keeps the results within 1.5 times the
// element's range, but a shift can overflow, and any other scale can be far too small.
QUANTD_INLINE Ints IsExtreme(const Recipe& recipe, const BlockScale<Floats>& block, Floats low, Floats high,
                             bool given) {
  Ints extreme = recipe.apply == Apply::kReciprocal ? block.divides : Ints{};
  if (ShiftsFirst(recipe.zero)) {
    const Floats reach = Max(high - block.shift, block.shift - low);
    return extreme | (reach > Min(LargestFinite(recipe.element_math), kLargestShifted));
  }
  if (!given && !IsTwoLevel(recipe.rule)) return extreme;
  const Floats reach = Max(Abs(low), Abs(high));
  extreme |= recipe.apply == Apply::kDivide ? reach > block.factor * kLargestScaled
                                            : reach * block.factor > kLargestScaled;
  return extreme | (Abs(block.shift) > kLargestScaled / 2);
}

// Returns false if some reciprocal is not a normal number. A loop of its own keeps the chain of divisions
// short.
QUANTD_INLINE bool FindReciprocals(int64_t blocks, BlockTable& table) {
  Ints extreme{};
  for (int64_t at = 0; at < blocks; at += kLanes) {
    const auto divisor = Load<Floats>(&table.factor[at]);
    extreme |= ((divisor < 0x1p-127F) | (divisor > 0x1p126F)) & FirstLanes(blocks - at);
    Store(1.0F / divisor, &table.reciprocal[at]);
  }
  return !AnyLane(extreme);
}

QUANTD_INLINE ScaleReport ScaleBlocks(const Recipe& recipe, const ScaleInputs inputs, BlockTable& table) {
  const bool is_signed = NeedsMinAndMax(recipe);
  const bool given = inputs.high != nullptr;
  Ints non_finite{};
  Ints overflows{};
  Ints extreme{};
  for (int64_t at = 0; at < inputs.blocks; at += kLanes) {
    const Floats high = inputs.measured ? ValuesOfKeys(recipe.input, is_signed, &table.high[at]) : Floats{};
    const Floats low = inputs.measured && is_signed ? ValuesOfKeys(recipe.input, true, &table.low[at]) : high;
    Floats first = low;
    Floats second = high;
    if (given) {
      first = LoadGiven(inputs.low, inputs.shared, at, inputs.blocks);
      second = LoadGiven(inputs.high, inputs.shared, at, inputs.blocks);
      if (!is_signed && recipe.rule != Rule::kGiven) second = Max(Abs(first), Abs(second));
    }
    const BlockScale<Floats> block = ComputeBlockScale(recipe, first, second, inputs.global_scale);

    const Ints in_use = FirstLanes(inputs.blocks - at);
    non_finite |= (IsNonFinite(low) | IsNonFinite(high)) & in_use;
    overflows |= block.overflows & in_use;
    extreme |= IsExtreme(recipe, block, low, high, given) & in_use;
    Store(block.scale, &table.scale[at]);
    Store(ScaleToStorage(recipe.scale_storage, block.scale), &table.stored_scale[at]);
    Store(block.factor, &table.factor[at]);
    Store(block.divides, &table.divides[at]);
    Store(block.overflows, &table.overflows[at]);
    if (recipe.zero == Zero::kNone) continue;
    Store(block.zero, &table.zero[at]);
    Store(recipe.zero == Zero::kInt ? EncodeValue(recipe, block.zero)
                                    : ToStorage(recipe.scale_storage, block.zero),
          &table.stored_zero[at]);
    Store(block.shift, &table.shift[at]);
  }
  const bool ordinary =
      !AnyLane(extreme) && (!UsesReciprocal(recipe) || FindReciprocals(inputs.blocks, table));
  return {AnyLane(non_finite), AnyLane(overflows), ordinary};
}

inline ScaleReport ScaleAny(const Recipe& recipe, const ScaleInputs& inputs, BlockTable& table) {
  const Recipe copy = recipe;  // Stores to the table cannot alias it.
  return ScaleBlocks(copy, inputs, table);
}

template <DType T, size_t kIndex>
ScaleReport ScaleTuned(const Recipe& recipe, const ScaleInputs& inputs, BlockTable& table) {
  constexpr ScaleTuning kTuning = kScaleTunings[kIndex];
  Recipe constant = recipe;
  constant.input = T;
  constant.rule = kTuning.rule;
  constant.zero = kTuning.zero;
  constant.scale_math = Resolve(kTuning.scale_math, T);
  constant.scale_storage = Resolve(kTuning.scale_storage, T);
  constant.element_math = Resolve(kTuning.element_math, T);
  constant.apply = kTuning.apply;
  constant.guard.kind = kTuning.guard;
  if (kTuning.rule == Rule::kGiven) return ScaleBlocks(constant, inputs, table);
  if (inputs.high != nullptr) return ScaleAny(recipe, inputs, table);
  return ScaleBlocks(constant, {inputs.blocks, inputs.global_scale}, table);
}

}  // namespace quantd::cpu::QUANTD_ISA
