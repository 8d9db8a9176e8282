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
