// Tables of the sixteen operands that a group's 4-bit codes stand for. Each kind has:
//
//   void FillTwo(terms, tables)   terms(table, part) gives kLanes entries, from entry part * kLanes on
//   Operands LookUp<split>(first, second, Words)
//                                 by the low nibble of each lane's two halves, in the table of that half;
//                                 without `split`, both are the same table
//
// Table holds any operand, and BF16Table is the quickest kind for those that are bf16 values.
#pragma once

#include "kernels/cpu/simd/products/operands.h"

namespace quantd::cpu::QUANTD_ISA {

inline constexpr int kTableParts = 16 / kLanes;

#if defined(__AVX512BF16__)

struct Table {
  template <class Terms>
  QUANTD_INLINE static void FillTwo(Terms terms, Table* tables) {
    Store(_mm512_cvtne2ps_pbh(terms(1, 0), terms(0, 0)), tables);
  }

  // The permutation reads five bits of each index. A table that fills both halves makes the fifth harmless.
  template <bool kSplit>
  QUANTD_INLINE static Operands LookUp(const Table& first, const Table& second, Words codes) {
    __m512i both = _mm512_broadcast_i64x4(first.entries);
    if constexpr (kSplit) {
      both = _mm512_inserti64x4(both, second.entries, 1);
      codes = (codes & 0x000F'000FU) | 0x0010'0000U;
    }
    return {Words(_mm512_permutexvar_epi16(__m512i(codes), both))};
  }

  __m256i entries;
};

#else

struct alignas(64) Table {
  template <class Terms>
  QUANTD_INLINE static void FillTwo(Terms terms, Table* tables) {
#pragma GCC unroll 4
    for (int part = 0; part < kTableParts; ++part) {
      const Pair values{terms(0, part), terms(1, part)};
      Store(values.first, tables[0].entries + part * kLanes);
      Store(values.second, tables[1].entries + part * kLanes);
    }
  }

  template <bool kSplit>
  QUANTD_INLINE static Operands LookUp(const Table& first, const Table& second, Words codes) {
    return ToOperands({first.Pick(codes), second.Pick(codes >> 16)});
  }

  QUANTD_INLINE Floats Pick(Words codes) const {
#if defined(__AVX512BW__)
    return _mm512_permutexvar_ps(__m512i(codes), Load<Floats>(entries));
#elif defined(__AVX2__)
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(Load<Floats>(entries), __m256i(codes)),
                            _mm256_permutevar8x32_ps(Load<Floats>(entries + 8), __m256i(codes)),
                            Floats(codes << 28));
#elif defined(QUANTD_NEON)
    const Words bytes = (codes & 0xFU) * 0x0404'0404U + 0x0302'0100U;
    return Floats(vqtbl4q_u8(vld1q_u8_x4(reinterpret_cast<const uint8_t*>(entries)), uint8x16_t(bytes)));
#else
    codes &= 0xFU;
    return Floats{entries[codes[0]], entries[codes[1]], entries[codes[2]], entries[codes[3]]};
#endif
  }

  float entries[16];
};

#endif

#if defined(__AVX2__) && !defined(__AVX512BW__)

// Two shuffles of bytes find sixteen operands, where floats take four permutations across the whole vector.
struct alignas(32) BF16Table {
  template <class Terms>
  QUANTD_INLINE static void FillTwo(Terms terms, BF16Table* tables) {
    const auto bytes_apart =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15));
#pragma GCC unroll 2
    for (int table = 0; table < 2; ++table) {
      const auto words = __m256i(ToBits(terms(table, 0)) >> 16 | ToBits(terms(table, 1)));
      const __m256i fours = _mm256_shuffle_epi8(words, bytes_apart);
      const __m128i first = _mm256_castsi256_si128(fours);
      const __m128i second = _mm256_extracti128_si256(fours, 1);
      Store(_mm_unpacklo_epi32(first, second), tables[table].low_bytes);
      Store(_mm_unpackhi_epi32(first, second), tables[table].high_bytes);
    }
  }

  template <bool kSplit>
  QUANTD_INLINE static Operands LookUp(const BF16Table& table, const BF16Table& /*second*/, Words codes) {
    static_assert(!kSplit);
    const auto entries = __m256i(codes & 0x000F'000FU);
    const auto low = Words(_mm256_shuffle_epi8(__m256i(LoadTwice(table.low_bytes)), entries));
    const auto high = Words(_mm256_shuffle_epi8(__m256i(LoadTwice(table.high_bytes)), entries));
    const auto both =
        Words(_mm256_blendv_epi8(__m256i(low), __m256i(high << 8), _mm256_set1_epi16(INT16_MIN)));
    return {both << 16, both & 0xFFFF'0000U};
  }

  std::byte low_bytes[16];
  std::byte high_bytes[16];
};

#else

using BF16Table = Table;

#endif

}  // namespace quantd::cpu::QUANTD_ISA
