// Dot products of four byte codes into each 32-bit lane. None saturates. Dots<bits> is the way to take them
// for weights of that many bits:
//
//   Weights Prepare(Words)           unsigned codes, less kWeightShift
//   Input LoadInput(from)            kInputBytes of signed codes, for every lane
//   Sum Add(Sum, Weights, Input)     A Sum of Words wraps around. One of Shorts has room for kMostColumns.
#pragma once

#include "kernels/cpu/simd/primitives.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace quantd::cpu::QUANTD_ISA {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(QUANTD_NEON_DOT)

template <int kBits>
struct Dots {
  using Weights = Words;
  using Input = Words;
  using Sum = Words;
  static constexpr int kInputBytes = 4;
#if defined(QUANTD_NEON_DOT)
  static constexpr int kWeightShift = kBits == 8 ? 128 : 0;  // Both sides of Arm's instruction are signed.
#else
  static constexpr int kWeightShift = 0;
#endif

  QUANTD_INLINE static Weights Prepare(Words codes) { return codes ^ (0x0101'0101U * kWeightShift); }
  QUANTD_INLINE static Input LoadInput(const std::byte* from) { return Words{} + Load<uint32_t>(from); }

  QUANTD_INLINE static Sum Add(Sum sums, Weights weights, Input input) {
#if defined(__AVX512VNNI__)
    return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(weights), __m512i(input)));
#elif defined(__AVXVNNI__)
    return Words(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(weights), __m256i(input)));
#else
    return Words(vdotq_s32(int32x4_t(sums), int8x16_t(weights), int8x16_t(input)));
#endif
  }
};

#else

// Left to itself, g++ takes all of a step's products before it adds any, and runs out of registers.
template <class Sum>
QUANTD_INLINE Sum AddNow(Sum sums, Sum products) {
  sums += products;
#if defined(__SSE2__)
  asm("" : "+v"(sums));
#endif
  return sums;
}

// The sum of the two products in each lane. A product of these codes fits 16 bits.
QUANTD_INLINE Words DotPairs(Words sums, Shorts a, Shorts b) {
#if defined(__AVX512BW__)
  return AddNow(sums, Words(_mm512_madd_epi16(__m512i(a), __m512i(b))));
#elif defined(__AVX2__)
  return AddNow(sums, Words(_mm256_madd_epi16(__m256i(a), __m256i(b))));
#elif defined(__SSE2__)
  return AddNow(sums, Words(_mm_madd_epi16(__m128i(a), __m128i(b))));
#elif defined(QUANTD_NEON)
  return Words(vpadalq_s16(int32x4_t(sums), a * b));
#else
  const auto products = Words(a * b);
  return sums + Words((Ints(products << 16) >> 16) + (Ints(products) >> 16));
#endif
}

// x86's multiply-add of bytes would saturate at 16 bits, so both sides are widened first.
template <int kBits>
struct Dots {
  struct Weights {
    Shorts even;
    Shorts odd;
  };
  using Input = Weights;
  using Sum = Words;
  static constexpr int kInputBytes = 8;
  static constexpr int kWeightShift = 0;

  QUANTD_INLINE static Weights Prepare(Words codes) {
    return {Shorts(Halves(codes) & 0xFF), Shorts(Halves(codes) >> 8)};
  }

  QUANTD_INLINE static Input LoadInput(const std::byte* from) {
    return {Shorts(Words{} + Load<uint32_t>(from)), Shorts(Words{} + Load<uint32_t>(from + 4))};
  }

  QUANTD_INLINE static Sum Add(Sum sums, const Weights& weights, const Input& input) {
    return DotPairs(DotPairs(sums, weights.even, input.even), weights.odd, input.odd);
  }
};

#if defined(__AVX2__)

// Nibbles are too small to saturate it, and that halves the instructions.
template <>
struct Dots<4> {
  using Weights = Words;
  using Input = Words;
  using Sum = Shorts;
  static constexpr int kInputBytes = 4;
  static constexpr int kWeightShift = 0;
  static constexpr int64_t kMostColumns = 32;
  static_assert(kMostColumns / 2 * 15 * 128 <= INT16_MAX);

  QUANTD_INLINE static Weights Prepare(Words codes) { return codes; }
  QUANTD_INLINE static Input LoadInput(const std::byte* from) { return Words{} + Load<uint32_t>(from); }

  QUANTD_INLINE static Sum Add(Sum sums, Weights weights, Input input) {
#if defined(__AVX512BW__)
    return AddNow(sums, Shorts(_mm512_maddubs_epi16(__m512i(weights), __m512i(input))));
#else
    return AddNow(sums, Shorts(_mm256_maddubs_epi16(__m256i(weights), __m256i(input))));
#endif
  }

  QUANTD_INLINE static Words AddTo(Words totals, Sum sums) { return DotPairs(totals, sums, Shorts{} + 1); }
};

#endif
#endif

}  // namespace quantd::cpu::QUANTD_ISA
