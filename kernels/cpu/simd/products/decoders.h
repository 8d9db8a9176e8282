// From a panel's packed codes to operands, in registers. A decoder is made for one chunk. Its call takes a
// vector of codes whose lanes hold a pair's two codes at bits 0 and 16, the index of each one's scale for
// some first output, and which output after that one these are for.
//
// The terms are those of DequantizeValue, with each scheme's branches taken at compile time.
#pragma once

#include "kernels/cpu/products/kernels.h"
#include "kernels/cpu/simd/products/tables.h"
#include "kernels/format/value_rule.h"

namespace quantd::cpu::QUANTD_ISA {

// A chunk's scales and zeros as floats, with any global scale applied.
struct ChunkScales {
  static constexpr int64_t kCapacity = (kChunkColumns / PanelChunk::kLeastGroupColumns + 1) * kPanelOutputs;

  ChunkScales(const TermRule& rule, const PanelChunk& chunk) : count(chunk.groups * kPanelOutputs) {
    if (rule.scale_dtype == DType::kBF16) Widen<DType::kBF16>(chunk);
    if (rule.scale_dtype == DType::kF16) Widen<DType::kF16>(chunk);
    if (rule.scale_dtype == DType::kF32) Widen<DType::kF32>(chunk);
    if (!IsTwoLevel(rule.recipe.rule)) return;
    for (int64_t i = 0; i < count; i += kLanes) {
      const auto one = Splat<Floats>(1);
      Store(DequantizeValue(rule.recipe, DType::kF32, one, Load<Floats>(scales + i), Floats{},
                            rule.global_scale),
            scales + i);
    }
  }

  template <DType T>
  QUANTD_INLINE void Widen(const PanelChunk& chunk) {
    constexpr int64_t kAheadBytes = 512;
    for (int64_t i = 0; i < count; i += kLanes) {
      const int64_t at = i * WorkingFloatBytes(T);
      Prefetch<1>(chunk.scales, at + kAheadBytes);
      Store(LoadFloats<T>(chunk.scales + at), scales + i);
      if (chunk.zeros != nullptr) Prefetch<1>(chunk.zeros, at + kAheadBytes);
      Store(chunk.zeros == nullptr ? Floats{} : LoadFloats<T>(chunk.zeros + at), zeros + i);
    }
  }

  int64_t count;
  alignas(64) float scales[kCapacity + kLanes];
  alignas(64) float zeros[kCapacity + kLanes];
};

// Calls `visit.template operator()<T>()` for a working float. Sums of bf16 operands never need f16.
template <class Visitor>
QUANTD_INLINE auto WithDType(DType dtype, Visitor visit) {
  if (dtype == DType::kBF16) return visit.template operator()<DType::kBF16>();
  if constexpr (kOperandDType == DType::kF32) {
    if (dtype == DType::kF16) return visit.template operator()<DType::kF16>();
  }
  return visit.template operator()<DType::kF32>();
}

// Tinygemm's terms of bf16 weights with moderate scales, but for their last rounding.
class MidpointTerms {
 public:
  QUANTD_INLINE static bool Suit(const TermRule& rule) {
    return rule.recipe.zero == Zero::kMid && rule.term_dtype == DType::kBF16 && rule.moderate;
  }

  // RoundModerate of (code - 8) * scale. The products with the constants are exact, so they can come first.
  QUANTD_INLINE static Floats Of(Floats codes, float scale, float middle) {
    const Floats steps = codes - 8.0F;
    return MulAdd(steps * 65536.0F, Splat<Floats>(scale), steps * -65535.0F * scale) + middle;
  }
};

// A group of 4-bit codes has only sixteen terms. They are worked out once, whatever the scheme, and looked
// up.
template <class Kind>
class NibbleTables {
 public:
  NibbleTables(const TermRule& rule, const PanelChunk& chunk) {
    const ChunkScales scales(rule, chunk);
    const Zero zero = rule.recipe.zero;
    if (MidpointTerms::Suit(rule)) {
      Fill(rule, scales, [](Floats codes, float scale, float middle) {
        const Floats values = MidpointTerms::Of(codes, scale, middle);
        return kOperandDType == DType::kBF16 ? values : RoundModerate<DType::kBF16>(values);
      });
      return;
    }
    WithDType(rule.term_dtype, [&]<DType kTerm>() {
      if (zero == Zero::kMid) {
        WithDType(rule.recipe.input, [&]<DType T>() { FillSaturating<Zero::kMid, T, kTerm>(rule, scales); });
      } else if (zero == Zero::kCode) {
        WithDType(rule.recipe.scale_storage,
                  [&]<DType T>() { FillSaturating<Zero::kCode, T, kTerm>(rule, scales); });
      } else {
        FillSaturating<Zero::kInt, DType::kF32, kTerm>(rule, scales);
      }
    });
  }

 protected:
  alignas(64) Kind tables_[ChunkScales::kCapacity];

 private:
  template <class Term>
  QUANTD_INLINE void Fill(const TermRule& rule, const ChunkScales& scales, Term term) {
    const int64_t count = scales.count;
    Floats codes[kTableParts];
#pragma GCC unroll 4
    for (int part = 0; part < kTableParts; ++part)
      codes[part] = Load<Floats>(rule.code_values + part * kLanes);
    for (int64_t i = 0; i < count; i += 2) {
      const auto terms = [&](int table, int part) __attribute__((always_inline)) {
        return term(codes[part], scales.scales[i + table], scales.zeros[i + table]);
      };
      Kind::FillTwo(terms, tables_ + i);
    }
  }

  template <Zero kZero, DType kInner, DType kTerm>
  void FillSaturating(const TermRule& rule, const ChunkScales& scales) {
    Fill(rule, scales, [](Floats codes, float scale, float zero) __attribute__((always_inline)) {
      Floats values = (codes - zero) * scale;
      if constexpr (kZero == Zero::kMid) values = Rounded<kInner>((codes - 8.0F) * scale) + zero;
      if constexpr (kZero == Zero::kCode) values = Rounded<kInner>(Saturated<kInner>(codes - zero)) * scale;
      return ToTerm<kTerm>(values);
    });
  }
};

template <class Kind, bool kSplit = false>
class NibbleDecoder : NibbleTables<Kind> {
 public:
  static constexpr int kBits = 4;

  using NibbleTables<Kind>::NibbleTables;

  QUANTD_INLINE Operands operator()(Words codes, int64_t first, int64_t second, int output) const {
    const Kind* tables = this->tables_ + output;
    return Kind::template LookUp<kSplit>(tables[first], tables[kSplit ? second : first], codes);
  }
};

#if defined(__AVX512BF16__)

// For MidpointTerms in groups of one pair. Each table is then used once, so it is made in a register, which
// two neighbouring outputs share.
class OneUseNibbleDecoder {
 public:
  static constexpr int kBits = 4;

  OneUseNibbleDecoder(const TermRule& rule, const PanelChunk& chunk)
      : scales_(rule, chunk), codes_(Load<Floats>(rule.code_values)) {}

  QUANTD_INLINE Operands operator()(Words codes, int64_t first, int64_t /*second*/, int output) const {
    const int64_t even = first + output / 2 * 2;
    const auto tables = __m512i(_mm512_cvtne2ps_pbh(Terms(even + 1), Terms(even)));
    const Words entries = (codes & 0x000F'000FU) | (output % 2 * 0x0010'0010U);
    return {Words(_mm512_permutexvar_epi16(__m512i(entries), tables))};
  }

 private:
  QUANTD_INLINE Floats Terms(int64_t at) const {
    return MidpointTerms::Of(codes_, scales_.scales[at], scales_.zeros[at]);
  }

  ChunkScales scales_;
  Floats codes_;
};

#endif

// These two read the numbers in the low bytes of each lane's halves.
class IntegerBytes {
 public:
  static constexpr bool kHasZeros = true;

  explicit IntegerBytes(const TermRule& rule)
      : origin_(Splat<Floats>(0x1p23F + static_cast<float>(rule.code_bias))) {}

  QUANTD_INLINE Pair operator()(Words codes) const {
#if defined(__AVX512BW__)
    return {Read(codes), Floats(WithHighBytesOf<1>(codes, Words{} + ToBits(0x1p23F))) - origin_};
#else
    return {Read(codes), Read(codes >> 16)};
#endif
  }

 private:
  QUANTD_INLINE Floats Read(Words codes) const { return Floats((codes & 0xFFU) | ToBits(0x1p23F)) - origin_; }

  Floats origin_;
};

#if defined(__AVX512BW__)

// Makes both halves bf16 at once. The least sixteen codes, which include the subnormal ones, are looked up.
class FloatBytes {
 public:
  static constexpr bool kHasZeros = false;

  explicit FloatBytes(const TermRule& rule)
      : shift_(7 - TraitsOf(rule.recipe.element).mantissa_bits),
        rebias_((ToBits(PowerOfTwo(TraitsOf(rule.recipe.element).min_exponent - 1)) >> 16) * 0x1'0001U),
        least_values_(
            _mm512_zextsi256_si512(_mm512_cvtepi32_epi16(__m512i(Load<Words>(rule.code_values) >> 16)))) {}

  QUANTD_INLINE Pair operator()(Words codes) const {
    const auto as_normal = __m512i(((codes & 0x007F'007FU) << shift_) + rebias_);
    const __mmask32 is_least = _mm512_testn_epi16_mask(__m512i(codes), _mm512_set1_epi16(0x70));
    const auto magnitudes =
        Words(_mm512_mask_permutexvar_epi16(as_normal, is_least, __m512i(codes), least_values_));
    const Words halves = magnitudes | ((codes << 8) & 0x8000'8000U);
    return {Floats(halves << 16), Floats(halves & 0xFFFF'0000U)};
  }

 private:
  int shift_;
  uint32_t rebias_;
  __m512i least_values_;
};

#else

class FloatBytes {
 public:
  static constexpr bool kHasZeros = false;

  explicit FloatBytes(const TermRule& rule)
      : shift_(23 - TraitsOf(rule.recipe.element).mantissa_bits),
        least_normal_(Splat<Floats>(PowerOfTwo(TraitsOf(rule.recipe.element).min_exponent))),
        rebias_(ToBits(least_normal_ * 0.5F)) {}

  QUANTD_INLINE Pair operator()(Words codes) const { return {Read(codes), Read(codes >> 16)}; }

 private:
  // A subnormal code that is read as a normal one lands halfway between its value and the least normal value.
  QUANTD_INLINE Floats Read(Words codes) const {
    const auto as_normal = Floats(((codes & 0x7FU) << shift_) + rebias_);
    return WithSignOf(Floats(codes << 24),
                      Min(as_normal, MulAdd(as_normal, Splat<Floats>(2), -least_normal_)));
  }

  int shift_;
  Floats least_normal_;
  Words rebias_;
};

#endif

template <class Reader>
class CodeDecoder {
 public:
  static constexpr int kBits = 8;

  CodeDecoder(const TermRule& rule, const PanelChunk& /*chunk*/) : read_(rule) {}

  QUANTD_INLINE Operands operator()(Words codes, int64_t /*first*/, int64_t /*second*/,
                                    int /*output*/) const {
    return ToOperandsExactly(read_(codes));
  }

 private:
  Reader read_;
};

template <class Reader, DType kTerm>
class ScaledDecoder {
 public:
  static constexpr int kBits = 8;

  ScaledDecoder(const TermRule& rule, const PanelChunk& chunk) : read_(rule), scales_(rule, chunk) {}

  QUANTD_INLINE Operands operator()(Words codes, int64_t first, int64_t second, int output) const {
    const Pair values = read_(codes);
    return ToOperands({Term(values.first, first + output), Term(values.second, second + output)});
  }

 private:
  QUANTD_INLINE Floats Term(Floats codes, int64_t at) const {
    if constexpr (Reader::kHasZeros) codes -= scales_.zeros[at];
    return ToTerm<kTerm>(codes * scales_.scales[at]);
  }

  Reader read_;
  ChunkScales scales_;
};

}  // namespace quantd::cpu::QUANTD_ISA
