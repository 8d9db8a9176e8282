// The scale rule, with a block in each lane.
#pragma once

#include "kernels/cpu/simd/measure.h"
#include "kernels/cpu/stages.h"
#include "kernels/format/scale_rule.h"

namespace quantd::cpu::QUANTD_ISA {

QUANTD_INLINE bool AnyLane(Ints mask) { return LeastLane(Words(~mask)) == 0; }

QUANTD_INLINE Ints SplatMethod(Method method) { return Ints{} + static_cast<int32_t>(method); }

// For bf16 divisors. An extreme one keeps its division: its reciprocal, or its block's values, are out of the
// range in which the short cuts hold.
QUANTD_INLINE void AvoidDivisions(int64_t blocks, BlockTable& table) {
  for (int64_t at = 0; at < blocks; at += kLanes) {
    const auto divisor = Load<Floats>(&table.factor[at]);
    const Ints moderate = (divisor > 0x1p-100F) & (divisor < 0x1p100F);
    Store(moderate ? SplatMethod(Method::kMultiplyForQuotient) : SplatMethod(Method::kDivide),
          &table.method[at]);
    Store(moderate ? 1.0F / divisor : divisor, &table.factor[at]);
  }
}

// With kAllInT, the recipe computes and stores in its input dtype. Constants in place of a recipe's fields
// remove most of the rule's branches, which matters for small blocks.
template <DType T, bool kAllInT>
ScaleFaults Scale(const Recipe& given, int64_t blocks, BlockTable& table) {
  Recipe recipe = given;
  recipe.input = T;
  if constexpr (kAllInT) recipe.scale_math = recipe.scale_storage = recipe.element_math = T;
  const bool is_signed = NeedsMinAndMax(recipe);
  Ints lane{};
  for (int i = 0; i < kLanes; ++i) lane[i] = i;

  Ints non_finite{};
  Ints overflows{};
  for (int64_t at = 0; at < blocks; at += kLanes) {
    const Floats high = ValuesOfKeys(recipe, is_signed, Load<Words>(&table.high[at]));
    const Floats low = is_signed ? ValuesOfKeys(recipe, is_signed, Load<Words>(&table.low[at])) : high;
    const BlockScale<Floats> block = ComputeBlockScale(recipe, low, high);

    const Ints in_use = lane < static_cast<int32_t>(blocks - at);
    non_finite |= (IsNonFinite(low) | IsNonFinite(high)) & in_use;
    overflows |= block.overflows & in_use;
    Store(ToStorage(recipe.scale_storage, block.scale), &table.scale[at]);
    Store(ToStorage(recipe.scale_storage, block.zero), &table.zero[at]);
    Store(block.shift, &table.shift[at]);
    Store(block.factor, &table.factor[at]);
    Store(block.divides ? SplatMethod(Method::kDivide) : SplatMethod(Method::kMultiply), &table.method[at]);
    Store(block.overflows, &table.overflows[at]);
  }
  if (kAllInT && T == DType::kBF16 && recipe.apply == Apply::kDivide) AvoidDivisions(blocks, table);
  return {AnyLane(non_finite), AnyLane(overflows)};
}

}  // namespace quantd::cpu::QUANTD_ISA
