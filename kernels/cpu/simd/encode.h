// The tuned loops from values to packed codes: ScaleValue of value_rule.h with short cuts, which hold for the
// blocks that the scale stage calls ordinary.
#pragma once

#include "kernels/cpu/simd/elements.h"
#include "kernels/cpu/simd/scale.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {

template <DType P, Zero kZero, Method kMethod, bool kClamps>
QUANTD_INLINE Floats ScaleValues(Floats values, Floats shift, Floats factor) {
  if constexpr (ShiftsFirst(kZero)) values = RoundModerate<P>(values - shift);
  if constexpr (kMethod == Method::kBF16Quotient) {
    // The only ties are among subnormals, where all that matters is that the smallest rounds down, to zero.
    values = Floats((ToBits(values * factor) + 0x7FFFU) & 0xFFFF'0000U);
  } else {
    values = RoundModerate<P>(kMethod == Method::kDivide ? values / factor : values * factor);
  }
  // As integers, the positive values sort as they should. A huge negative one saturates by itself.
  if constexpr (kClamps) values = Floats(Min(Ints(values), Ints{} + BitCast<int32_t>(kLargestScaled)));
  if constexpr (kZero == Zero::kInt) return RoundModerate<P>(values + shift);
  if constexpr (kZero == Zero::kOffset) return (values + kIntegerLever) + (shift - kIntegerLever);
  return values;
}

// A step takes over 50 cycles from load to store, more than a processor's scheduler can hold enough steps
// for. So three steps are in flight: each turn stores one, encodes the next and scales a third.
template <DType T, DType P, Codes kCodes, Zero kZero, Method kMethod, Sharing kSharing>
class TunedEncoder {
 public:
  static int64_t Encode(const Recipe& recipe, const Run& run, const BlockTable& table, CodeTarget target,
                        int64_t prefetch_bytes) {
    const int64_t done =
        run.count -
        (run.count % run.width >= kStep && kSharing == Sharing::kStepOrMore ? 0 : run.count % run.width);
    if (done < kStep) return 0;
    std::byte discarded[kStep];
    TunedEncoder pipeline(recipe, discarded, prefetch_bytes);
    const float* shifts = &table.shift[run.first_block];
    const float* factors = &(UsesReciprocal(recipe) ? table.reciprocal : table.factor)[run.first_block];

    if constexpr (kSharing == Sharing::kStepOrMore) {
      const std::byte* input = run.input;
      const int64_t width = run.width;
      for (int64_t left = done; left > 0; left -= width, input += width * kValueBytes) {
        pipeline.Feed(input, Min(left, width), shifts++, factors++, target.codes);
        target.codes += target.block_stride;
      }
    } else {
      pipeline.Feed(run.input, done, shifts, factors, target.codes);
    }
    pipeline.Advance();
    pipeline.Advance();
    return done;
  }

 private:
  using Encoder = decltype(MakeEncoder<kCodes>(Recipe{}));
  static constexpr int64_t kValueBytes = WorkingFloatBytes(T);
  static constexpr int64_t kCodesPerByte = 8 / Encoder::kBits;
  // Values may be out of order only among those that share a factor.
  static constexpr bool kInterleaved =
      T == DType::kBF16 &&
      (kSharing == Sharing::kStepOrMore || (kSharing == Sharing::kSixteen && 2 * kLanes <= 16));

  // The first two turns store to `discarded`.
  QUANTD_INLINE TunedEncoder(const Recipe& recipe, std::byte* discarded, int64_t prefetch_bytes)
      : encoder_(recipe),
        high_first_(recipe.codes.high_first),
        prefetch_bytes_(prefetch_bytes),
        scaled_to_(discarded),
        encoded_to_(discarded) {}

  // The factor or shift for the vector that starts `at` values in.
  QUANTD_INLINE static Floats LanesFor(const float* of_blocks, uint64_t step, int at) {
    if constexpr (kSharing == Sharing::kOne) return Load<Floats>(of_blocks + step + at);
    return Splat<Floats>(of_blocks[step / 16 + at / 16]);
  }

  // A ragged end is covered by a last step that overlaps the one before it, and writes the same codes again.
  QUANTD_INLINE void Feed(const std::byte* input, uint64_t count, const float* shifts, const float* factors,
                          std::byte* codes) {
    const auto shift = Splat<Floats>(*shifts);
    const auto factor = Splat<Floats>(*factors);
    const uint64_t last = count - kStep;
    for (uint64_t at = 0;; at = Min(at + kStep, last)) {
      Advance();
      Prefetch<kStep * kValueBytes>(input + at * kValueBytes, prefetch_bytes_);
      scaled_ = Encoder::template LoadStep<T, kInterleaved>(input + at * kValueBytes);
#pragma GCC unroll 4
      for (int i = 0; i < 2 * kPairsPerStep; ++i) {
        Floats& values = i % 2 == 0 ? scaled_.pairs[i / 2].first : scaled_.pairs[i / 2].second;
        constexpr bool kShared = kSharing == Sharing::kStepOrMore;
        // Columns are not measured one by one, so nothing says that their values are moderate.
        values = ScaleValues < P, kZero, kMethod,
        /*kClamps=*/kSharing == Sharing::kOne > (values, kShared ? shift : LanesFor(shifts, at, i * kLanes),
                                                 kShared ? factor : LanesFor(factors, at, i * kLanes));
      }
      scaled_to_ = codes + at / kCodesPerByte;
      if (at == last) break;
    }
  }

  QUANTD_INLINE void Advance() {
    const Bytes packed = PackCodes(Reorder<kInterleaved>(encoded_), Encoder::kBits, high_first_);
    __builtin_memcpy(encoded_to_, &packed, kStep / kCodesPerByte);
    encoded_ = encoder_.Encode(scaled_);
    encoded_to_ = scaled_to_;
  }

  const Encoder encoder_;
  const bool high_first_;
  const int64_t prefetch_bytes_;
  Step scaled_{};
  std::byte* scaled_to_;
  Bytes encoded_{};
  std::byte* encoded_to_;
};

}  // namespace quantd::cpu::QUANTD_ISA
