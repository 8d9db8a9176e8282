// primitives.h for AVX2 with F16C.
#pragma once

#include "kernels/cpu/simd/primitives_x86.h"

namespace quantd::cpu::QUANTD_ISA {

template <DType T>
QUANTD_INLINE Floats LoadFloats(const std::byte* from) {
  if constexpr (T == DType::kF32) return Load<Floats>(from);
  if constexpr (T == DType::kF16) return _mm256_cvtph_ps(Load<__m128i>(from));
  return Floats(Words(_mm256_cvtepu16_epi32(Load<__m128i>(from))) << 16);
}

// Interleaving with zeros widens bf16 in one instruction, and Narrow is its exact inverse.
QUANTD_INLINE Pair WidenBF16(Halves values) {
  return {Floats(_mm256_unpacklo_epi16(__m256i{}, __m256i(values))),
          Floats(_mm256_unpackhi_epi16(__m256i{}, __m256i(values)))};
}

QUANTD_INLINE Floats MulAdd(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

QUANTD_INLINE void StoreBypassingCache(Floats values, std::byte* to) {
  _mm256_stream_ps(reinterpret_cast<float*>(to), values);
}

QUANTD_INLINE void StoreF16(Floats values, std::byte* to) {
  Store(_mm256_cvtps_ph(values, kToNearestEven), to);
}

QUANTD_INLINE Floats ThroughF16(Floats values) {
  return _mm256_cvtph_ps(_mm256_cvtps_ph(values, kToNearestEven));
}

QUANTD_INLINE Ints RoundToInts(Floats values) { return Ints(_mm256_cvtps_epi32(values)); }

QUANTD_INLINE Ints WeighHalves(Words words, int low) {
  return Ints(_mm256_madd_epi16(__m256i(words), _mm256_set1_epi32(1 << 16 | low)));
}

QUANTD_INLINE Shorts Narrow(Ints first, Ints second) {
  return Shorts(_mm256_packs_epi32(__m256i(first), __m256i(second)));
}

QUANTD_INLINE Bytes ToUnsignedBytes(const StepShorts& step) {
  return Bytes(_mm256_packus_epi16(__m256i(step.pairs[0]), __m256i(step.pairs[1])));
}

QUANTD_INLINE Bytes ToSignedBytes(const StepShorts& step) {
  return Bytes(_mm256_packs_epi16(__m256i(step.pairs[0]), __m256i(step.pairs[1])));
}

// The pack instructions work within each 128-bit half.
template <bool kInterleaved>
QUANTD_INLINE Bytes Reorder(Bytes bytes) {
  if constexpr (kInterleaved) return Bytes(_mm256_permute4x64_epi64(__m256i(bytes), 0b11'01'10'00));
  return Bytes(_mm256_permutevar8x32_epi32(__m256i(bytes), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

QUANTD_INLINE uint32_t LeastLane(Halves lanes) { return LeastOf16Bits(__m256i(lanes)); }
QUANTD_INLINE uint32_t LeastLane(Words lanes) { return LeastOf32Bits(__m256i(lanes)); }

QUANTD_INLINE bool AnyLane(Ints mask) { return _mm256_movemask_ps(Floats(mask)) != 0; }

QUANTD_INLINE Words LoadTwice(const std::byte* from) {
  return Words(_mm256_broadcastsi128_si256(Load<__m128i>(from)));
}

}  // namespace quantd::cpu::QUANTD_ISA
