// What the compiler's vector operators cannot say. Each instruction set defines:
//
//   Floats LoadFloats<T>(from)            kLanes values of dtype T, in order
//   Pair WidenBF16(Halves)                in an order that Narrow undoes
//   Words LoadTwice(from)                 half a vector's bytes, in both halves
//   void StoreF16(Floats, to)             rounds to nearest even
//   void StoreBypassingCache(Floats, to)  `to` is aligned; FinishBypassingStores() must follow
//   Floats ThroughF16(Floats)             rounds to f16, and back
//   Floats MulAdd(a, b, c)                a * b + c for an exact product, so fusing changes nothing
//   Ints RoundToInts(Floats)              to nearest even; a huge negative value stays far below 0
//   Ints WeighHalves(Words, low)          low * (a lane's low half) + its high half, each below 2^15
//   Shorts Narrow(Ints, Ints)             saturates
//   Bytes ToUnsignedBytes(StepShorts)     saturates
//   Bytes ToSignedBytes(StepShorts)       saturates
//   Bytes Reorder<interleaved>(Bytes)     sorts a step that came by WidenBF16, or by LoadFloats
//   Bytes JoinBytes(Bytes, even, odd)     even * byte 2i + odd * byte 2i + 1, in the lower half
//   uint32_t LeastLane(Halves or Words)
//   bool AnyLane(Ints mask)
#pragma once

#if defined(__AVX512BW__)
#include "kernels/cpu/simd/primitives_avx512.h"
#elif defined(__AVX2__)
#include "kernels/cpu/simd/primitives_avx2.h"
#elif defined(QUANTD_NEON)
#include "kernels/cpu/simd/primitives_neon.h"
#else
#include "kernels/cpu/simd/primitives_baseline.h"
#endif

QUANTD_INLINE bool quantd::LaneTraits<quantd::cpu::QUANTD_ISA::Floats>::Any(cpu::QUANTD_ISA::Ints mask) {
  return cpu::QUANTD_ISA::AnyLane(mask);
}

namespace quantd::cpu::QUANTD_ISA {

// Up to kLanes of them. g++ 12 would widen them in pieces.
QUANTD_INLINE Ints LoadSignedBytes(const std::byte* from, int64_t count) {
  using LaneBytes [[gnu::vector_size(kLanes)]] = int8_t;
  const auto bytes = LoadSome<LaneBytes>(from, count);
#if defined(__AVX512BW__)
  return Ints(_mm512_cvtepi8_epi32(__m128i(bytes)));
#elif defined(__AVX2__)
  return Ints(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(BitCast<int64_t>(bytes))));
#else
  return Ints((Words{} + BitCast<uint32_t>(bytes)) * Words{1U << 24, 1U << 16, 1U << 8, 1U}) >> 24;
#endif
}

template <DType P>
QUANTD_INLINE Floats RoundModerate(Floats x) {
  if constexpr (P == DType::kF32) return x;
  if constexpr (P == DType::kF16) return ThroughF16(x);
  // Two instructions instead of five: 65535x is 65536x - x, rounded to nearest even at the bit where bf16
  // ends. It holds below 2^112, turns -0 into +0, and keeps too many bits of a subnormal.
  return MulAdd(x, Splat<Floats>(65536.0F), x * -65535.0F);
}

}  // namespace quantd::cpu::QUANTD_ISA
