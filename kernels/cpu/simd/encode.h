// From values to packed codes: ScaleValue and EncodeValue of scale_rule.h, a step at a time.
#pragma once

#include "kernels/cpu/simd/elements.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {

// RoundToBF16 in two instructions instead of five. 65535x is 65536x - x, rounded to nearest even at the bit
// where bf16 ends. It holds below 2^112, turns -0 into +0, and keeps too many bits of a subnormal.
QUANTD_INLINE Floats RoundModerateToBF16(Floats x) {
  return MulAdd(x, Splat<Floats>(65536.0F), x * -65535.0F);
}

// A symmetric block's results are within 1.5 times the element's range, since its scale came from its largest
// magnitude. A shifted block's need a clamp, because the shifted value can overflow P.
template <DType P, bool kShifts, Method kMethod>
QUANTD_INLINE Floats ScaleValues(Floats values, Floats shift, Floats factor) {
  if constexpr (kMethod == Method::kMultiplyForQuotient) {
    // The block's magnitudes are moderate, and with no ties rounding up is rounding to nearest.
    if constexpr (kShifts) values = RoundModerateToBF16(values - shift);
    return Floats((ToBits(values * factor) + 0x8000U) & 0xFFFF'0000U);
  }
  if constexpr (kShifts) values = P == DType::kF16 ? ThroughF16(values - shift) : RoundTo(P, values - shift);
  values = kMethod == Method::kDivide ? values / factor : values * factor;
  if constexpr (kShifts) values = Floats(Min(Ints(values), Ints{} + BitCast<int32_t>(1024.0F)));
  if constexpr (P == DType::kBF16) return RoundModerateToBF16(values);
  return P == DType::kF16 ? ThroughF16(values) : values;
}

// Stores the kStep * kBits / 8 bytes of a step's codes, none of which may exceed kBits bits.
template <int kBits>
QUANTD_INLINE void StoreCodes(Bytes codes, bool high_first, std::byte* to) {
  if constexpr (kBits == 2) codes = JoinBytes(codes, high_first ? 4 : 1, high_first ? 1 : 4);
  if constexpr (kBits <= 4) codes = JoinBytes(codes, high_first ? 16 : 1, high_first ? 1 : 16);
  __builtin_memcpy(to, &codes, kStep * kBits / 8);
}

// A step takes over 50 cycles from load to store, more than a processor's scheduler can hold enough steps
// for. So three steps are in flight: each turn stores one, encodes the next and scales a third.
template <DType T, DType P, bool kShifts, class Encoder, int kBits>
class BlockEncoder {
 public:
  static void Encode(const Recipe& recipe, const Run& run, const BlockTable& table, CodeTarget target,
                     int64_t prefetch_bytes) {
    if (run.width < kStep) [[unlikely]] {
      EncodeNarrow(recipe, run, table, target);
      return;
    }
    std::byte discarded[kStep];
    BlockEncoder pipeline(recipe, discarded);
    const std::byte* input = run.input;
    const uint64_t width = run.width;
    const int64_t end = run.first_block + run.blocks;
    for (int64_t block = run.first_block; block < end; ++block) {
      const auto shift = Splat<Floats>(table.shift[block]);
      const auto factor = Splat<Floats>(table.factor[block]);
      if (P == DType::kBF16 && table.method[block] == Method::kMultiplyForQuotient) [[likely]] {
        pipeline.FeedBlock<Method::kMultiplyForQuotient>(input, width, shift, factor, target.codes,
                                                         prefetch_bytes);
      } else if (table.method[block] == Method::kMultiply) {
        pipeline.FeedBlock<Method::kMultiply>(input, width, shift, factor, target.codes, prefetch_bytes);
      } else {
        pipeline.FeedBlock<Method::kDivide>(input, width, shift, factor, target.codes, prefetch_bytes);
      }
      input += width * kValueBytes;
      target.codes += target.block_stride;
    }
    pipeline.Advance();
    pipeline.Advance();
  }

 private:
  static constexpr int64_t kValueBytes = WorkingFloatBytes(T);
  static constexpr int64_t kCodesPerByte = 8 / kBits;

  // The first two turns store to `discarded`.
  QUANTD_INLINE BlockEncoder(const Recipe& recipe, std::byte* discarded)
      : encoder_(recipe),
        high_first_(recipe.codes.high_first),
        scaled_to_(discarded),
        encoded_to_(discarded) {}

  // A block of less than a step goes through a padded copy.
  [[gnu::noinline]] static void EncodeNarrow(const Recipe& recipe, const Run& run, const BlockTable& table,
                                             CodeTarget target) {
    std::byte values[kStep * kValueBytes] = {};
    std::byte codes[kStep];
    for (int64_t i = 0; i < run.blocks; ++i) {
      __builtin_memcpy(values, run.input + i * run.width * kValueBytes, run.width * kValueBytes);
      Encode(recipe, {values, run.first_block + i, 1, kStep}, table, {codes}, 0);
      __builtin_memcpy(target.codes + i * target.block_stride, codes, run.width / kCodesPerByte);
    }
  }

  // A ragged end is covered by a last step that overlaps the one before it, and writes the same codes again.
  template <Method kMethod>
  QUANTD_INLINE void FeedBlock(const std::byte* input, uint64_t width, Floats shift, Floats factor,
                               std::byte* codes, int64_t prefetch_bytes) {
    const uint64_t last = width - kStep;
    for (uint64_t at = 0;; at = Min(at + kStep, last)) {
      Advance();
      const std::byte* values = input + at * kValueBytes;
      Prefetch<kStep * kValueBytes>(values, prefetch_bytes);
      scaled_ = Encoder::template LoadStep<T>(values);
#pragma GCC unroll 2
      for (Pair& pair : scaled_.pairs) {
        pair = {ScaleValues<P, kShifts, kMethod>(pair.first, shift, factor),
                ScaleValues<P, kShifts, kMethod>(pair.second, shift, factor)};
      }
      scaled_to_ = codes + at / kCodesPerByte;
      if (at == last) break;
    }
  }

  QUANTD_INLINE void Advance() {
    StoreCodes<kBits>(Reorder<T>(encoded_), high_first_, encoded_to_);
    encoded_ = encoder_.Encode(scaled_);
    encoded_to_ = scaled_to_;
  }

  const Encoder encoder_;
  const bool high_first_;
  Step scaled_{};
  std::byte* scaled_to_;
  Bytes encoded_{};
  std::byte* encoded_to_;
};

}  // namespace quantd::cpu::QUANTD_ISA
