// What the compiler's vector operators cannot say. Each instruction set defines:
//
//   Floats LoadFloats<T>(from)         kLanes values of dtype T, in order
//   Pair WidenBF16(Halves)             in an order that Narrow undoes
//   Floats MulAdd(a, b, c)             a * b + c, for an exact product, so that fusing changes nothing
//   void StoreBypassingCache(Floats, to)  `to` is aligned; FinishBypassingStores() must follow
//   void StoreF16(Floats, to)          rounds to nearest even
//   Floats ThroughF16(Floats)          rounds to f16, and back
//   Ints RoundToInts(Floats)           to nearest even; any large negative value gives a large negative
//   result Ints WeighHalves(Words, low)       low * (each lane's low half) + (its high half); both are below
//   2^15 Shorts Narrow(Ints, Ints)          saturates Bytes ToUnsignedBytes(StepShorts)  saturates Bytes
//   ToSignedBytes(StepShorts)    saturates Bytes Reorder<T>(Bytes)            puts the bytes of a step in the
//   order of its input Bytes JoinBytes(Bytes, even, odd)  even * byte 2i + odd * byte 2i + 1, in the lower
//   half of the result uint32_t LeastLane(Halves or Words)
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
