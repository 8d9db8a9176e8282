// primitives.h for AArch64's Advanced SIMD.
#pragma once

#include <arm_neon.h>

#include "kernels/cpu/simd/vectors.h"

namespace quantd::cpu::QUANTD_ISA {

template <DType T>
QUANTD_INLINE Floats LoadFloats(const std::byte* from) {
  if constexpr (T == DType::kF32) return Load<Floats>(from);
  if constexpr (T == DType::kF16) return vcvt_f32_f16(Load<float16x4_t>(from));
  return Floats(vshll_n_u16(Load<uint16x4_t>(from), 16));
}

QUANTD_INLINE Pair WidenBF16(Halves values) {
  return {Floats(vshll_n_u16(vget_low_u16(values), 16)), Floats(vshll_high_n_u16(values, 16))};
}

QUANTD_INLINE Floats MulAdd(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

// No intrinsic makes a non-temporal store.
QUANTD_INLINE void StoreBypassingCache(Floats values, std::byte* to) { Store(values, to); }
QUANTD_INLINE void FinishBypassingStores() {}

QUANTD_INLINE void StoreF16(Floats values, std::byte* to) { Store(vcvt_f16_f32(values), to); }

QUANTD_INLINE Floats ThroughF16(Floats values) { return vcvt_f32_f16(vcvt_f16_f32(values)); }

QUANTD_INLINE Ints RoundToInts(Floats values) { return vcvtnq_s32_f32(values); }

QUANTD_INLINE Ints WeighHalves(Words words, int low) {
  return Ints(vmlal_n_u16(words >> 16, vmovn_u32(words), static_cast<uint16_t>(low)));
}

QUANTD_INLINE Shorts Narrow(Ints first, Ints second) { return vqmovn_high_s32(vqmovn_s32(first), second); }

QUANTD_INLINE Bytes ToUnsignedBytes(const StepShorts& step) {
  return vqmovun_high_s16(vqmovun_s16(step.pairs[0]), step.pairs[1]);
}

QUANTD_INLINE Bytes ToSignedBytes(const StepShorts& step) {
  return Bytes(vqmovn_high_s16(vqmovn_s16(step.pairs[0]), step.pairs[1]));
}

// Widening and narrowing keep the order here.
template <bool kInterleaved>
QUANTD_INLINE Bytes Reorder(Bytes bytes) {
  return bytes;
}

QUANTD_INLINE Bytes JoinBytes(Bytes bytes, int even, int odd) {
  const auto weights = Bytes(vdupq_n_u16(static_cast<uint16_t>(even | odd << 8)));
  return vpaddq_u8(bytes * weights, Bytes{});
}

QUANTD_INLINE uint32_t LeastLane(Halves lanes) { return vminvq_u16(lanes); }
QUANTD_INLINE uint32_t LeastLane(Words lanes) { return vminvq_u32(lanes); }

QUANTD_INLINE bool AnyLane(Ints mask) { return vmaxvq_u32(Words(mask)) != 0; }

QUANTD_INLINE Words LoadTwice(const std::byte* from) { return Words(vdupq_n_u64(Load<uint64_t>(from))); }

}  // namespace quantd::cpu::QUANTD_ISA
