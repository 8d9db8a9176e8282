// From rows of codes, or of floats, to the panels that attention multiplies by.
#pragma once

#include <utility>

#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/simd/primitives.h"

namespace quantd::cpu::QUANTD_ISA {

// With six rows of sums, as many as the registers hold.
#if defined(__AVX512BW__) || defined(__aarch64__)
inline constexpr int kPanelVectors = 4;
#else
inline constexpr int kPanelVectors = 2;
#endif
inline constexpr int64_t kPanelWidth = int64_t{kPanelVectors} * kLanes;
static_assert(kMaxPanelWidth % kPanelWidth == 0 && kPanelDepth % kVectorBytes == 0);

// OperandTerm, in fewer instructions, of codes whose signs are extended.
template <Element kElement>
QUANTD_INLINE Floats TermsOf(Ints codes, Floats offsets) {
  if constexpr (kElement == Element::kI8) return __builtin_convertvector(codes, Floats) - offsets;
  // A subnormal code that is read as a normal one lands halfway between its value and the least normal value.
  constexpr float kLeastNormal = PowerOfTwo(TraitsOf(Element::kE4M3).min_exponent);
  const auto as_normal = Floats(((Words(codes) & 0x7FU) << 20) + ToBits(kLeastNormal / 2));
  return WithSignOf(Floats(codes),
                    Min(as_normal, MulAdd(as_normal, Splat<Floats>(2), Splat<Floats>(-kLeastNormal))));
}

template <int kFirst, int... kLane>
QUANTD_INLINE Words Zip(Words a, Words b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

QUANTD_INLINE void TransposeWords(Words (&square)[kLanes]) {
  constexpr std::make_integer_sequence<int, kLanes> kAllLanes;
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Words zipped[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      zipped[2 * i] = Zip<0>(square[i], square[i + kLanes / 2], kAllLanes);
      zipped[2 * i + 1] = Zip<kLanes / 2>(square[i], square[i + kLanes / 2], kAllLanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = zipped[i];
  }
}

// Word i of each of kLanes rows goes to a lane of square[i]. Bytes past `bytes` are zeros.
QUANTD_INLINE void LoadTransposed(const std::byte* const* rows, int64_t first_byte, int64_t bytes,
                                  Words (&square)[kLanes]) {
  if (bytes >= kVectorBytes) {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = Load<Words>(rows[i] + first_byte);
  } else {
    Words padded[kLanes];
    for (int i = 0; i < kLanes; ++i) padded[i] = LoadSome<Words>(rows[i] + first_byte, bytes);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = padded[i];
  }
  TransposeWords(square);
}

// Keys and values lie a token's heads apart, which the processor's own prefetching does not follow.
QUANTD_INLINE void PrefetchLater(const GatheredRows& codes, int64_t row, int64_t byte) {
  __builtin_prefetch(codes.later[row] + codes.first_byte + byte, /*rw=*/0, /*locality=*/2);
}

template <Element kElement>
void KeysToPanelOf(const GatheredRows keys, float* __restrict panel) {
  for (int64_t key = 0; key < kPanelWidth; key += kLanes) {
    for (int64_t channel = 0; channel < keys.values; channel += kVectorBytes) {
      Words square[kLanes];
      LoadTransposed(keys.rows + key, keys.first_byte + channel, keys.values - channel, square);
      float* to = panel + channel * kPanelWidth + key;
      const float* offsets = keys.offsets + channel;
#pragma GCC unroll 16
      for (int word = 0; word < kLanes; ++word) {
        PrefetchLater(keys, key + word, channel);
#pragma GCC unroll 4
        for (int byte = 0; byte < 4; ++byte, to += kPanelWidth, ++offsets)
          Store(TermsOf<kElement>(Ints(square[word] << (24 - 8 * byte)) >> 24, Splat<Floats>(*offsets)), to);
      }
    }
  }
}

inline void FloatsToPanel(const GatheredRows& floats, float* panel) {
  for (int64_t row = 0; row < kPanelWidth; row += kLanes) {
    for (int64_t column = 0; column < floats.values; column += kLanes) {
      Words square[kLanes];
      LoadTransposed(floats.rows + row, floats.first_byte + 4 * column, 4 * (floats.values - column), square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) Store(square[i], panel + (column + i) * kPanelWidth + row);
    }
  }
}

template <Element kElement>
void ValuesToPanelOf(const GatheredRows values, int64_t depth, float* __restrict panel) {
  Floats offsets[kPanelVectors];
#pragma GCC unroll 4
  for (int64_t v = 0; v < kPanelVectors; ++v) offsets[v] = Load<Floats>(values.offsets + v * kLanes);
  for (int64_t key = 0; key < depth; ++key, panel += kPanelWidth) {
    PrefetchLater(values, key, 0);
    const std::byte* codes = values.rows[key] + values.first_byte;
    std::byte padded[kPanelWidth];
    if (values.values < kPanelWidth) {
      __builtin_memset(padded, 0, kPanelWidth);
      __builtin_memcpy(padded, codes, values.values);
      codes = padded;
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < kPanelVectors; ++v)
      Store(TermsOf<kElement>(LoadSignedBytes(codes + v * kLanes, kLanes), offsets[v]), panel + v * kLanes);
  }
}

}  // namespace quantd::cpu::QUANTD_ISA
