// The stages for any recipe and block width: value_rule.h itself, with a value in each lane.
#pragma once

#include "kernels/cpu/simd/elements.h"
#include "kernels/cpu/stages.h"
#include "kernels/format/value_rule.h"

namespace quantd::cpu::QUANTD_ISA {

// Walks along a run a vector at a time, and says which block each lane is in.
class BlockCursor {
 public:
  QUANTD_INLINE explicit BlockCursor(const Run& run)
      : width_(run.width), block_(run.first_block), left_(run.width) {}

  // Each lane's entry in one of the table's arrays.
  template <class V, class Entry>
  QUANTD_INLINE V Lanes(const Entry* entries) const {
    if (left_ >= kLanes) return V(Words{} + BitCast<uint32_t>(entries[block_]));
    if (width_ == 1) return Load<V>(entries + block_);
    V lanes{};
    int64_t block = block_;
    int64_t left = left_;
    for (int i = 0; i < kLanes; ++i) {
      lanes[i] = entries[block];
      if (--left == 0) {
        ++block;
        left = width_;
      }
    }
    return lanes;
  }

  QUANTD_INLINE BlockScale<Floats> Scales(const Recipe& recipe, const BlockTable& table) const {
    return {.shift = recipe.zero == Zero::kNone ? Floats{} : Lanes<Floats>(table.shift),
            .factor = Lanes<Floats>(table.factor),
            .divides = Lanes<Ints>(table.divides)};
  }

  QUANTD_INLINE Floats Dequantize(const Recipe& recipe, const BlockTable& table, float global_scale,
                                  DType dtype, Floats codes) const {
    const Floats zero = recipe.zero == Zero::kNone ? Floats{} : Lanes<Floats>(table.zero);
    return DequantizeValue(recipe, dtype, codes, Lanes<Floats>(table.scale), zero, global_scale);
  }

  QUANTD_INLINE void Next() {
    for (left_ -= kLanes; left_ <= 0; left_ += width_) ++block_;
  }

 private:
  const int64_t width_;
  int64_t block_;
  int64_t left_;  // Of the block, from the vector's first lane on.
};

// The vector at value `at` of `count`, padded with zeros.
QUANTD_INLINE Floats LoadValues(DType dtype, const std::byte* values, int64_t at, int64_t count) {
  const int64_t bytes = WorkingFloatBytes(dtype);
  const std::byte* from = values + Min(at, count) * bytes;
  Words padded{};
  if (count - at < kLanes) {
    __builtin_memcpy(&padded, from, Max<int64_t>(count - at, 0) * bytes);
    from = reinterpret_cast<const std::byte*>(&padded);
  }
  if (dtype == DType::kF32) return LoadFloats<DType::kF32>(from);
  return dtype == DType::kF16 ? LoadFloats<DType::kF16>(from) : LoadFloats<DType::kBF16>(from);
}

QUANTD_INLINE void StoreValues(DType dtype, Floats values, std::byte* to, int64_t count) {
  using NarrowLanes [[gnu::vector_size(kVectorBytes / 2)]] = uint16_t;
  if (dtype == DType::kF32) {
    StoreSome(values, to, count * 4);
  } else {
    StoreSome(__builtin_convertvector(ToStorage(dtype, values), NarrowLanes), to, count * 2);
  }
}

// The stored bits of a vector of codes. `count` of them remain.
QUANTD_INLINE Words LoadCodes(CodeStorage storage, const std::byte* from, int64_t count) {
  if (storage.bits == 8) return Words(LoadSignedBytes(from, count)) & 0xFFU;
  const auto packed = LoadSome<uint64_t>(from, count * storage.bits / 8);
  Words bit = Words(LaneNumbers()) * storage.bits;
  if (storage.high_first) bit ^= 8U - storage.bits;
  const Words words =
      bit < 32U ? Words{} + static_cast<uint32_t>(packed) : Words{} + static_cast<uint32_t>(packed >> 32);
  return (words >> (bit & 31U)) & ((1U << storage.bits) - 1);
}

inline void EncodeAny(const Recipe& shared, const Run& run, const BlockTable& table, std::byte* codes) {
  const Recipe recipe = shared;  // Stores cannot alias a copy.
  const int bits = recipe.codes.bits;
  BlockCursor cursor(run);
  for (int64_t at = 0; at < run.count; at += kStep) {
    Ints vectors[2 * kPairsPerStep];
    for (int i = 0; i < 2 * kPairsPerStep; ++i, cursor.Next()) {
      const Floats values = LoadValues(recipe.input, run.input, at + int64_t{i} * kLanes, run.count);
      vectors[i] = Ints(EncodeValue(recipe, ScaleValue(recipe, cursor.Scales(recipe, table), values)));
    }
    StepShorts step;
    for (int64_t i = 0; i < kPairsPerStep; ++i) step.pairs[i] = Narrow(vectors[2 * i], vectors[2 * i + 1]);
    const Bytes packed = PackCodes(Reorder<false>(ToUnsignedBytes(step)), bits, recipe.codes.high_first);
    StoreSome(packed, codes + at * bits / 8, Min<int64_t>(run.count - at, kStep) * bits / 8);
  }
}

// Takes the next vector off the front of the run.
QUANTD_INLINE Floats NextImportance(RunImportance& run) {
  Floats lanes{};
  if (run.first_column + kLanes < run.columns) {
    lanes = Load<Floats>(run.of_columns + run.first_column);
    run.first_column += kLanes;
    return lanes;
  }
  for (int i = 0; i < kLanes; ++i) {
    lanes[i] = run.of_columns[run.first_column];
    if (++run.first_column == run.columns) run.first_column = 0;
  }
  return lanes;
}

inline void AddErrors(const Recipe& recipe, const Run& run, const BlockTable& table, float global_scale,
                      RunImportance importance, ErrorSums& sums) {
  Doubles signal{};
  Doubles noise{};
  Doubles weighted_signal{};
  Doubles weighted_noise{};
  Floats largest{};
  Doubles clipped{};
  Doubles flushed{};
  BlockCursor cursor(run);
  for (int64_t at = 0; at < run.count; at += kLanes, cursor.Next()) {
    const Ints in_use = FirstLanes(run.count - at);
    const Floats values = LoadValues(recipe.input, run.input, at, run.count);
    Floats dequantized;
    if (recipe.rule == Rule::kCast) {
      dequantized = RoundSaturating(DequantizedDType(recipe), RoundTo(CastTarget(recipe), values));
    } else {
      const Floats scaled = ScaleValue(recipe, cursor.Scales(recipe, table), values);
      clipped -= __builtin_convertvector(IsClipped(recipe, scaled) & in_use, Doubles);
      dequantized = cursor.Dequantize(recipe, table, global_scale, DequantizedDType(recipe),
                                      RoundToElement(TraitsOf(recipe.element), scaled));
    }
    const Floats error = in_use ? Abs(dequantized - values) : Floats{};
    const Doubles wide_values = __builtin_convertvector(values, Doubles);
    const Doubles wide_error = __builtin_convertvector(error, Doubles);
    signal += wide_values * wide_values;
    noise += wide_error * wide_error;
    if (importance.of_columns != nullptr) {
      const Doubles weights = __builtin_convertvector(NextImportance(importance), Doubles);
      weighted_signal += weights * wide_values * wide_values;
      weighted_noise += weights * wide_error * wide_error;
    }
    largest = Max(largest, error);
    flushed -= __builtin_convertvector((values != 0.0F) & (dequantized == 0.0F), Doubles);
  }
  for (int i = 0; i < kLanes; ++i) {
    sums.signal += signal[i];
    sums.noise += noise[i];
    sums.weighted_signal += weighted_signal[i];
    sums.weighted_noise += weighted_noise[i];
    sums.largest_error = Max(sums.largest_error, largest[i]);
    sums.clipped += static_cast<int64_t>(clipped[i]);
    sums.flushed += static_cast<int64_t>(flushed[i]);
  }
}

}  // namespace quantd::cpu::QUANTD_ISA
