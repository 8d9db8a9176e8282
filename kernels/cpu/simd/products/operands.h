// The operands of float sums: f32, or bf16 where the instruction set has a dot product for it. Columns lie
// along the lanes.
//
//   Operands ToOperands(Pair)        rounds to the operands' type
//   Operands ToOperandsExactly(Pair) for values that it holds
//   Floats AddProducts(sums, a, b)   for one vector of Operands
#pragma once

#include <utility>

#include "kernels/cpu/simd/primitives.h"

namespace quantd::cpu::QUANTD_ISA {

inline constexpr int kPanelOutputs = kLanes == 16 ? 8 : 4;

#if defined(__AVX512BW__)

// `onto`, with each lane's low `kBytes` replaced by those from its high half in `from`. It is one
// instruction, where a shift and a merge are two, and a layer's single row is bound by their number.
template <int kBytes>
QUANTD_INLINE Words WithHighBytesOf(Words from, Words onto) {
  constexpr uint64_t kLowBytes = 0x1111'1111'1111'1111 * ((1 << kBytes) - 1);
  const Ints sources = (LaneNumbers() & 3) * 0x0404 + 0x0302;
  return Words(_mm512_mask_shuffle_epi8(__m512i(onto), kLowBytes, __m512i(from), __m512i(sources)));
}

#endif

#if defined(__AVX512BF16__)

inline constexpr DType kOperandDType = DType::kBF16;

// A lane's low half is from a pair's first vector, and its high half from the second.
struct Operands {
  static constexpr int kVectors = 1;
  Words vectors[kVectors];
};

// The conversion rounds to nearest even, and flushes subnormals as the dot product does.
QUANTD_INLINE Operands ToOperands(Pair pair) {
  const Ints interleave = LaneNumbers() * 0x1'0001 + 0x10'0000;
  return {Words(
      _mm512_permutexvar_epi16(__m512i(interleave), __m512i(_mm512_cvtne2ps_pbh(pair.second, pair.first))))};
}

QUANTD_INLINE Operands ToOperandsExactly(Pair pair) {
  return {WithHighBytesOf<2>(Words(pair.first), Words(pair.second))};
}

QUANTD_INLINE Floats AddProducts(Floats sums, Words a, Words b) {
  return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
}

#else

inline constexpr DType kOperandDType = DType::kF32;

struct Operands {
  static constexpr int kVectors = 2;
  Words vectors[kVectors];
};

QUANTD_INLINE Operands ToOperands(Pair pair) { return {Words(pair.first), Words(pair.second)}; }
QUANTD_INLINE Operands ToOperandsExactly(Pair pair) { return ToOperands(pair); }

QUANTD_INLINE Floats AddProducts(Floats sums, Words a, Words b) { return MulAdd(Floats(a), Floats(b), sums); }

#endif

inline constexpr int64_t kOperandBytes = WorkingFloatBytes(kOperandDType);
// A panel's chunk is 16 KiB, which stays in the first-level cache while the inputs stream past.
inline constexpr int64_t kChunkColumns = (16 << 10) / (kPanelOutputs * kOperandBytes);

// RoundTo, for a value that is not NaN.
template <DType T>
QUANTD_INLINE Floats Rounded(Floats values) {
  if constexpr (T == DType::kF16) return ThroughF16(values);
  return RoundTo(T, values);
}

// Clamps to the finite range of T.
template <DType T>
QUANTD_INLINE Floats Saturated(Floats values) {
  const auto largest = Splat<Floats>(LargestFinite(T));
#if defined(__AVX512DQ__)
  constexpr int kLesserMagnitudeWithFirstSign = 0b00'10;
  return _mm512_range_ps(values, largest, kLesserMagnitudeWithFirstSign);
#elif defined(__AVX2__)
  return _mm256_min_ps(_mm256_max_ps(values, -largest), largest);
#else
  return Min(Max(values, -largest), largest);
#endif
}

// RoundSaturating, but for the rounding that ToOperands or a table will do.
template <DType T>
QUANTD_INLINE Floats ToTerm(Floats values) {
  if constexpr (kOperandDType == DType::kBF16) return Saturated<DType::kBF16>(values);
  return Rounded<T>(Saturated<T>(values));
}

template <int... kLane>
QUANTD_INLINE Floats AddNeighbours(Floats a, Floats b, std::integer_sequence<int, kLane...> /*lanes*/) {
  // AVX2 is slow to cross 128 bits, so there each half of the result is from that half of `a` and of `b`.
  if constexpr (kLanes == 8) {
    return __builtin_shufflevector(a, b, (kLane % 2 * 2 + kLane / 4 * 4 + kLane / 2 % 2 * 8)...) +
           __builtin_shufflevector(a, b, (kLane % 2 * 2 + kLane / 4 * 4 + kLane / 2 % 2 * 8 + 1)...);
  }
  return __builtin_shufflevector(a, b, (2 * kLane)...) + __builtin_shufflevector(a, b, (2 * kLane + 1)...);
}

// Adds up the lanes of each vector, as a balanced tree of neighbours, and adds that to the output's sum.
QUANTD_INLINE void AddAcrossLanes(const Floats (&lanes)[kPanelOutputs], float* sums) {
  constexpr std::make_integer_sequence<int, kLanes> kEach;
  const auto four = [&](int first) __attribute__((always_inline)) {
    return AddNeighbours(AddNeighbours(lanes[first], lanes[first + 1], kEach),
                         AddNeighbours(lanes[first + 2], lanes[first + 3], kEach), kEach);
  };
  Floats totals = four(0);
#if defined(__AVX512BW__)
  totals = AddNeighbours(totals, four(4), kEach);
  totals = AddNeighbours(totals, totals, kEach);
#elif defined(__AVX2__)
  totals += __builtin_shufflevector(totals, totals, 4, 5, 6, 7, 4, 5, 6, 7);
#endif

  using Outputs [[gnu::vector_size(4 * kPanelOutputs)]] = float;
  Store(Load<Outputs>(sums) + Load<Outputs>(&totals), sums);
}

}  // namespace quantd::cpu::QUANTD_ISA
