// primitives.h for AVX-512 F, BW, DQ and VL.
#pragma once

#include "kernels/cpu/simd/primitives_x86.h"

namespace quantd::cpu::QUANTD_ISA {

template <DType T>
QUANTD_INLINE Floats LoadFloats(const std::byte* from) {
  if constexpr (T == DType::kF32) return Load<Floats>(from);
  if constexpr (T == DType::kF16) return _mm512_cvtph_ps(Load<__m256i>(from));
  return Floats(Words(_mm512_cvtepu16_epi32(Load<__m256i>(from))) << 16);
}

// Interleaving with zeros widens bf16 in one instruction, and Narrow is its exact inverse.
QUANTD_INLINE Pair WidenBF16(Halves values) {
  return {Floats(_mm512_unpacklo_epi16(__m512i{}, __m512i(values))),
          Floats(_mm512_unpackhi_epi16(__m512i{}, __m512i(values)))};
}

QUANTD_INLINE Floats MulAdd(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

QUANTD_INLINE void StoreBypassingCache(Floats values, std::byte* to) {
  _mm512_stream_ps(reinterpret_cast<float*>(to), values);
}

QUANTD_INLINE void StoreF16(Floats values, std::byte* to) {
  Store(_mm512_cvtps_ph(values, kToNearestEven), to);
}

QUANTD_INLINE Floats ThroughF16(Floats values) {
  return _mm512_cvtph_ps(_mm512_cvtps_ph(values, kToNearestEven));
}

QUANTD_INLINE Ints RoundToInts(Floats values) { return Ints(_mm512_cvtps_epi32(values)); }

QUANTD_INLINE Ints WeighHalves(Words words, int low) {
  return Ints(_mm512_madd_epi16(__m512i(words), _mm512_set1_epi32(1 << 16 | low)));
}

QUANTD_INLINE Shorts Narrow(Ints first, Ints second) {
  return Shorts(_mm512_packs_epi32(__m512i(first), __m512i(second)));
}

QUANTD_INLINE Bytes ToUnsignedBytes(const StepShorts& step) {
  return Bytes(_mm512_cvtusepi16_epi8(__m512i(Max(step.pairs[0], Shorts{}))));
}

QUANTD_INLINE Bytes ToSignedBytes(const StepShorts& step) {
  return Bytes(_mm512_cvtsepi16_epi8(__m512i(step.pairs[0])));
}

// Narrow alternates between its arguments every four values, which undoes only bf16's interleaving.
template <bool kInterleaved>
QUANTD_INLINE Bytes Reorder(Bytes bytes) {
  if constexpr (kInterleaved) return bytes;
  return Bytes(_mm256_permutevar8x32_epi32(__m256i(bytes), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)));
}

QUANTD_INLINE uint32_t LeastLane(Halves lanes) {
  return LeastOf16Bits(
      _mm256_min_epu16(_mm512_castsi512_si256(__m512i(lanes)), _mm512_extracti64x4_epi64(__m512i(lanes), 1)));
}

QUANTD_INLINE uint32_t LeastLane(Words lanes) {
  return LeastOf32Bits(
      _mm256_min_epu32(_mm512_castsi512_si256(__m512i(lanes)), _mm512_extracti64x4_epi64(__m512i(lanes), 1)));
}

QUANTD_INLINE bool AnyLane(Ints mask) { return _mm512_movepi32_mask(__m512i(mask)) != 0; }

QUANTD_INLINE Words LoadTwice(const std::byte* from) {
  return Words(_mm512_broadcast_i64x4(Load<__m256i>(from)));
}

}  // namespace quantd::cpu::QUANTD_ISA
