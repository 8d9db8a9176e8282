// The scale rule, with a block in each lane.
#pragma once

#include "kernels/cpu/simd/measure.h"
#include "kernels/cpu/stages.h"
#include "kernels/format/scale_rule.h"

namespace quantd::cpu::QUANTD_ISA {

QUANTD_INLINE bool AnyLane(Ints mask) { return LeastLane(Words(~mask)) == 0; }

inline ScaleFaults Scale(const Recipe& shared_recipe, int64_t blocks, BlockTable& table) {
  const Recipe recipe = shared_recipe;  // A copy, which stores to the table cannot alias.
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
    Store(block.divides, &table.divides[at]);
    Store(block.overflows, &table.overflows[at]);
  }
  return {AnyLane(non_finite), AnyLane(overflows)};
}

}  // namespace quantd::cpu::QUANTD_ISA
