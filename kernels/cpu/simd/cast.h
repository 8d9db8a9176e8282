// The schemes that only change the dtype.
#pragma once

#include "kernels/cpu/simd/primitives.h"

namespace quantd::cpu::QUANTD_ISA {

template <DType From, DType To>
class Caster {
 public:
  static float Cast(const std::byte* input, int64_t count, std::byte* output, bool bypass_cache) {
    Caster caster(input, output);
    // Only f32 output is as large as its input or larger, and worth it.
    if (const auto address = BitCast<uintptr_t>(output);
        To == DType::kF32 && bypass_cache && address % kToBytes == 0) {
      caster.CastFew(Min(static_cast<int64_t>(-address % kVectorBytes / kToBytes), count));
      while (count - caster.done_ >= kLanes) caster.template CastVector<true>();
      FinishBypassingStores();
    }
    while (count - caster.done_ >= kLanes) caster.template CastVector<false>();
    caster.CastFew(count - caster.done_);
    return BitCast<float>(~LeastLane(~caster.largest_));
  }

 private:
  static constexpr int64_t kFromBytes = WorkingFloatBytes(From);
  static constexpr int64_t kToBytes = WorkingFloatBytes(To);
  static constexpr int64_t kPrefetchBytes = 2048;

  QUANTD_INLINE Caster(const std::byte* input, std::byte* output) : input_(input), output_(output) {}

  template <bool kBypassCache>
  QUANTD_INLINE void CastVector() {
    Prefetch<1>(input_ + done_ * kFromBytes, kPrefetchBytes);
    Convert<kBypassCache>(input_ + done_ * kFromBytes, output_ + done_ * kToBytes);
    done_ += kLanes;
  }

  // Fewer values than a vector holds go through a padded copy.
  QUANTD_INLINE void CastFew(int64_t count) {
    std::byte from[kLanes * kFromBytes] = {};
    std::byte to[kLanes * kToBytes];
    __builtin_memcpy(from, input_ + done_ * kFromBytes, count * kFromBytes);
    Convert<false>(from, to);
    __builtin_memcpy(output_ + done_ * kToBytes, to, count * kToBytes);
    done_ += count;
  }

  template <bool kBypassCache>
  QUANTD_INLINE void Convert(const std::byte* from, std::byte* to) {
    const Floats values = LoadFloats<From>(from);
    largest_ = Max(largest_, ToBits(Abs(values)));
    if constexpr (To == DType::kF16) {
      StoreF16(values, to);
    } else if constexpr (kBypassCache) {
      StoreBypassingCache(values, to);
    } else {
      Store(values, to);
    }
  }

  const std::byte* const input_;
  std::byte* const output_;
  int64_t done_ = 0;
  Words largest_{};  // Magnitudes' bits sort as the magnitudes do, with NaN last.
};

}  // namespace quantd::cpu::QUANTD_ISA
