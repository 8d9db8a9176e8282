// From values to packed codes: ScaleValue and EncodeValue of scale_rule.h, a step at a time.
#pragma once

#include "kernels/cpu/simd/primitives.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {

// Rounds a scaled value to P. For bf16 this is Veltkamp's splitting, which rounds to nearest even in three
// instructions instead of five. It fails for huge values, which scaling has removed, and keeps too many bits
// of subnormal ones, which encode as zero either way.
template <DType P>
QUANTD_INLINE Floats RoundScaled(Floats values) {
  if constexpr (P == DType::kF16) return ThroughF16(values);
  if constexpr (P == DType::kF32) return values;
  const Floats widened = values * 65537.0F;
  return widened - (widened - values);
}

// A symmetric block's results are within 1.5 times the element's range, since its scale came from its largest
// magnitude. A shifted block's are not: the shifted value can overflow P.
template <DType P, bool kShifts, bool kDivides>
QUANTD_INLINE Floats ScaleValues(Floats values, Floats shift, Floats factor) {
  if constexpr (kShifts) values = P == DType::kF16 ? ThroughF16(values - shift) : RoundTo(P, values - shift);
  values = kDivides ? values / factor : values * factor;
  if constexpr (kShifts) values = Floats(Min(Ints(values), Ints{} + BitCast<int32_t>(1024.0F)));
  return RoundScaled<P>(values);
}

class IntegerEncoder {
 public:
  QUANTD_INLINE explicit IntegerEncoder(const Recipe& recipe) {
    const ElementTraits element = TraitsOf(recipe.element);
    to_unsigned_ += static_cast<uint16_t>(-element.min);
    highest_ += static_cast<uint8_t>(element.max - element.min);
    to_stored_ += static_cast<uint8_t>(element.min + recipe.codes.bias);
  }

  // Counted from the lowest code, every element clamps at 0 by the narrowing itself.
  QUANTD_INLINE Bytes Encode(const Pair (&pairs)[kPairsPerStep]) const {
    StepShorts codes;
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      codes.pairs[i] =
          Shorts(Halves(Narrow(RoundToInts(pairs[i].first), RoundToInts(pairs[i].second))) + to_unsigned_);
    }
    return Min(ToUnsignedBytes(codes), highest_) + to_stored_;
  }

 private:
  Halves to_unsigned_{};
  Bytes highest_{};
  Bytes to_stored_{};
};

class E4M3Encoder {
 public:
  QUANTD_INLINE explicit E4M3Encoder(const Recipe& /*recipe*/) {}

  QUANTD_INLINE static Bytes Encode(const Pair (&pairs)[kPairsPerStep]) {
    StepShorts codes;
    StepShorts signs;
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      const auto sixteenths = Halves(Narrow(Sixteenths(pairs[i].first), Sixteenths(pairs[i].second)));
      codes.pairs[i] = Shorts((sixteenths >> 4) - kLowestLever * 8);
      signs.pairs[i] = Narrow(Ints(pairs[i].first), Ints(pairs[i].second));  // Saturation keeps the sign bit.
    }
    return Min(ToUnsignedBytes(codes), Bytes{} + 0x7E) | (ToSignedBytes(signs) & 0x80);
  }

 private:
  // The exponent field of the lever for 2^-6 and below.
  static constexpr uint16_t kLowestLever = 127 - 6 + 20;

  // As in EncodeE4M3, the sum with a lever has the eighths in its low half and 128 times the lever's exponent
  // in its high half. One multiply-add makes that 16 * (eighths + 8 * exponent): the code, but for a
  // constant.
  QUANTD_INLINE static Ints Sixteenths(Floats values) {
    const Ints power = Max(Ints(ToBits(values) & kExponentBits), Ints{} + BitCast<int32_t>(0x1p-6F));
    return WeighHalves(ToBits(Abs(values) + Floats(Words(power) + (20U << 23))), 16);
  }
};

// Stores the kStep * kBits / 8 bytes of a step's codes, none of which may exceed kBits bits.
template <int kBits>
QUANTD_INLINE void StoreCodes(Bytes codes, bool high_first, std::byte* to) {
  if constexpr (kBits == 2) codes = JoinBytes(codes, high_first ? 4 : 1, high_first ? 1 : 4);
  if constexpr (kBits <= 4) codes = JoinBytes(codes, high_first ? 16 : 1, high_first ? 1 : 16);
  __builtin_memcpy(to, &codes, kStep * kBits / 8);
}

template <DType T, DType P, bool kShifts, class Encoder, int kBits>
class BlockEncoder {
 public:
  static void Encode(const Recipe& recipe, const Run& run, const BlockTable& table, CodeTarget target,
                     int64_t prefetch_bytes) {
    const BlockEncoder encoder(recipe, table, prefetch_bytes);
    if (run.width >= kStep) [[likely]] {
      encoder.EncodeWide(run, target);
    } else {
      encoder.EncodeNarrow(run, target);
    }
  }

 private:
  static constexpr int64_t kValueBytes = WorkingFloatBytes(T);
  static constexpr int64_t kCodesPerByte = 8 / kBits;
  static constexpr int64_t kCacheLineBytes = 64;

  QUANTD_INLINE BlockEncoder(const Recipe& recipe, const BlockTable& table, int64_t prefetch_bytes)
      : encoder_(recipe),
        table_(table),
        prefetch_bytes_(prefetch_bytes),
        high_first_(recipe.codes.high_first) {}

  QUANTD_INLINE void EncodeWide(Run run, CodeTarget target) const {
    for (int64_t block = run.first_block; block < run.first_block + run.blocks; ++block) {
      if (table_.divides[block] != 0) {
        EncodeBlock<true>(block, run.input, run.width, target.codes);
      } else {
        EncodeBlock<false>(block, run.input, run.width, target.codes);
      }
      run.input += run.width * kValueBytes;
      target.codes += target.block_stride;
    }
  }

  // A block of less than a step goes through a padded copy.
  QUANTD_INLINE void EncodeNarrow(Run run, CodeTarget target) const {
    std::byte values[kStep * kValueBytes] = {};
    std::byte codes[kStep];
    for (int64_t i = 0; i < run.blocks; ++i) {
      __builtin_memcpy(values, run.input + i * run.width * kValueBytes, run.width * kValueBytes);
      EncodeWide({values, run.first_block + i, 1, kStep}, {codes});
      __builtin_memcpy(target.codes + i * target.block_stride, codes, run.width / kCodesPerByte);
    }
  }

  // A ragged end is covered by a last step that overlaps the one before it, and writes the same codes again.
  template <bool kDivides>
  QUANTD_INLINE void EncodeBlock(int64_t block, const std::byte* input, uint64_t width,
                                 std::byte* codes) const {
    const auto shift = Splat<Floats>(table_.shift[block]);
    const auto factor = Splat<Floats>(table_.factor[block]);
    const uint64_t last = width - kStep;
    for (uint64_t at = 0;; at = Min(at + kStep, last)) {
      EncodeStep<kDivides>(input + at * kValueBytes, shift, factor, codes + at / kCodesPerByte);
      if (at == last) break;
    }
  }

  template <bool kDivides>
  QUANTD_INLINE void EncodeStep(const std::byte* input, Floats shift, Floats factor, std::byte* codes) const {
    for (int64_t line = 0; line < kStep * kValueBytes; line += kCacheLineBytes) {
      Prefetch(input, prefetch_bytes_ + line);
    }
    Pair pairs[kPairsPerStep];
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      const Pair values = LoadPair<T>(input + kValueBytes * 2 * kLanes * i);
      pairs[i] = {ScaleValues<P, kShifts, kDivides>(values.first, shift, factor),
                  ScaleValues<P, kShifts, kDivides>(values.second, shift, factor)};
    }
    StoreCodes<kBits>(Reorder<T>(encoder_.Encode(pairs)), high_first_, codes);
  }

  const Encoder encoder_;
  const BlockTable& table_;
  const int64_t prefetch_bytes_;
  const bool high_first_;
};

}  // namespace quantd::cpu::QUANTD_ISA
