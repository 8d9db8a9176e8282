// From stored scales and packed codes back to values.
#pragma once

#include "kernels/cpu/simd/general.h"
#include "kernels/cpu/simd/tuning.h"

namespace quantd::cpu::QUANTD_ISA {

inline bool LoadScales(const Recipe& recipe, int64_t blocks, BlockTable& table) {
  Ints non_finite{};
  for (int64_t at = 0; at < blocks; at += kLanes) {
    const auto scale = ScaleFromStorage<Floats>(recipe.scale_storage, Load<Words>(&table.stored_scale[at]));
    const auto stored_zero = Load<Words>(&table.stored_zero[at]);
    Floats zero{};
    if (recipe.zero == Zero::kInt) {
      zero = DecodeValue<Floats>(recipe, stored_zero);
    } else if (recipe.zero != Zero::kNone) {
      zero = FromStorage<Floats>(recipe.scale_storage, stored_zero);
    }
    non_finite |= (IsNonFinite(scale) | IsNonFinite(zero)) & FirstLanes(blocks - at);
    Store(scale, &table.scale[at]);
    Store(zero, &table.zero[at]);
  }
  return !AnyLane(non_finite);
}

inline bool DecodeAny(const Recipe& shared_recipe, const Run& shared_run, const BlockTable& table,
                      float global_scale, DType dtype, std::byte* output) {
  const Recipe recipe = shared_recipe;  // Stores cannot alias copies.
  const Run run = shared_run;
  Ints non_finite{};
  BlockCursor cursor(run);
  for (int64_t at = 0; at < run.count; at += kLanes, cursor.Next()) {
    const int64_t left = run.count - at;
    const bool cast = recipe.rule == Rule::kCast;
    const Floats codes =
        cast ? LoadValues(CastTarget(recipe), run.input, at, run.count)
             : DecodeValue<Floats>(recipe,
                                   LoadCodes(recipe.codes, run.input + at * recipe.codes.bits / 8, left));
    non_finite |= IsNonFinite(codes) & FirstLanes(left);
    const Floats values =
        cast ? RoundSaturating(dtype, codes) : cursor.Dequantize(recipe, table, global_scale, dtype, codes);
    StoreValues(dtype, values, output + at * WorkingFloatBytes(dtype), left);
  }
  return !AnyLane(non_finite);
}

// For a run whose blocks are whole vectors.
template <DType T>
QUANTD_INLINE bool DecodeVectors(const Recipe& recipe, const Run run, const BlockTable& table,
                                 float global_scale, std::byte* output) {
  constexpr int64_t kBytesAhead = 2048;
  Words largest{};
  const std::byte* input = run.input;
  int64_t block = run.first_block;
  for (int64_t left = run.count; left > 0; left -= run.width, ++block) {
    const auto scale = Splat<Floats>(table.scale[block]);
    const auto zero = Splat<Floats>(table.zero[block]);
    for (int64_t count = Min(left, run.width); count > 0; count -= kLanes) {
      Prefetch<1>(output, kBytesAhead);
      const auto codes = DecodeValue<Floats>(recipe, LoadCodes(recipe.codes, input, kLanes));
      if (recipe.element == Element::kE4M3) largest = Max(largest, ToBits(Abs(codes)));
      const Floats values = DequantizeValue(recipe, T, codes, scale, zero, global_scale);
      if constexpr (T == DType::kF16) {
        StoreF16(values, output);
      } else {
        StoreValues(T, values, output, kLanes);
      }
      input += kLanes * recipe.codes.bits / 8;
      output += kLanes * WorkingFloatBytes(T);
    }
  }
  return !AnyLane(IsNonFinite(Floats(largest)));
}

template <size_t kIndex>
bool DecodeTuned(const Recipe& recipe, const Run& run, const BlockTable& table, float global_scale,
                 DType dtype, std::byte* output) {
  if (run.count % kLanes != 0 || run.width % kLanes != 0)
    return DecodeAny(recipe, run, table, global_scale, dtype, output);
  constexpr DecodeTuning kTuning = kDecodeTunings[kIndex];
  Recipe constant = recipe;
  constant.element = kTuning.element;
  constant.codes.bits = kTuning.bits;
  constant.zero = kTuning.zero;
  if (kTuning.element == Element::kI8) constant.codes.bias = 0;
  if (kTuning.element != Element::kE2M1) constant.rule = Rule::kGiven;
  if (dtype == DType::kBF16) return DecodeVectors<DType::kBF16>(constant, run, table, global_scale, output);
  if (dtype == DType::kF16) return DecodeVectors<DType::kF16>(constant, run, table, global_scale, output);
  return DecodeVectors<DType::kF32>(constant, run, table, global_scale, output);
}

}  // namespace quantd::cpu::QUANTD_ISA
