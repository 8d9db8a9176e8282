// EncodeInteger and EncodeE4M3 of element.h, a step at a time.
#pragma once

#include "kernels/cpu/simd/primitives.h"
#include "kernels/format/recipe.h"

namespace quantd::cpu::QUANTD_ISA {

struct Step {
  Pair pairs[kPairsPerStep];
  Bytes signs;  // For an encoder that takes magnitudes: the top bit of each byte.
};

template <DType T>
QUANTD_INLINE Pair LoadPair(const std::byte* step, int index) {
  const std::byte* from = step + WorkingFloatBytes(T) * 2 * kLanes * index;
  if constexpr (T == DType::kBF16) return WidenBF16(Load<Halves>(from));
  return {LoadFloats<T>(from), LoadFloats<T>(from + WorkingFloatBytes(T) * kLanes)};
}

template <bool kSigned>
class IntegerEncoder {
 public:
  QUANTD_INLINE explicit IntegerEncoder(const Recipe& recipe) {
    const ElementTraits element = TraitsOf(recipe.element);
    lowest_ += static_cast<int8_t>(element.min);
    highest_ += static_cast<uint8_t>(element.max);
    bias_ += static_cast<uint8_t>(recipe.codes.bias);
  }

  template <DType T>
  QUANTD_INLINE static Step LoadStep(const std::byte* from) {
    Step step{};
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) step.pairs[i] = LoadPair<T>(from, i);
    return step;
  }

  // The values must be below 2^15.
  QUANTD_INLINE Bytes Encode(const Step& step) const {
    StepShorts codes;
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      codes.pairs[i] = Narrow(RoundToInts(step.pairs[i].first), RoundToInts(step.pairs[i].second));
    }
    if constexpr (!kSigned) return Min(ToUnsignedBytes(codes), highest_);
    return Bytes(Min(Max(SignedBytes(ToSignedBytes(codes)), lowest_), SignedBytes(highest_))) + bias_;
  }

 private:
  SignedBytes lowest_{};
  Bytes highest_{};
  Bytes bias_{};
};

// Scaling keeps a value's sign, so signs are taken from the input, and only magnitudes are scaled.
class E4M3Encoder {
 public:
  QUANTD_INLINE explicit E4M3Encoder(const Recipe& /*recipe*/) {}

  template <DType T>
  QUANTD_INLINE static Step LoadStep(const std::byte* from) {
    Step step;
    StepShorts signs;  // Saturation keeps a sign bit.
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      if constexpr (T == DType::kBF16) {
        signs.pairs[i] = Load<Shorts>(from + sizeof(Shorts) * i);
        step.pairs[i] = WidenBF16(Halves(signs.pairs[i]) & 0x7FFF);
      } else {
        const Pair values = LoadPair<T>(from, i);
        signs.pairs[i] = Narrow(Ints(values.first), Ints(values.second));
        step.pairs[i] = {Abs(values.first), Abs(values.second)};
      }
    }
    step.signs = ToSignedBytes(signs);
    return step;
  }

  QUANTD_INLINE static Bytes Encode(const Step& step) {
    StepShorts codes;
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      const auto sixteenths =
          Halves(Narrow(Sixteenths(step.pairs[i].first), Sixteenths(step.pairs[i].second)));
      codes.pairs[i] = Shorts((sixteenths >> 4) - kLowestLever * 8);
    }
    return Min(ToUnsignedBytes(codes), Bytes{} + 0x7E) | (step.signs & 0x80);
  }

 private:
  // The exponent field of the lever for 2^-6 and below.
  static constexpr uint16_t kLowestLever = 127 - 6 + 20;

  // As in EncodeE4M3, the sum with a lever has the eighths in its low half and 128 times the lever's exponent
  // in its high half. One multiply-add makes that 16 * (eighths + 8 * exponent): the code, but for a
  // constant.
  QUANTD_INLINE static Ints Sixteenths(Floats magnitudes) {
    const Ints power = Max(Ints(ToBits(magnitudes) & kExponentBits), Ints{} + BitCast<int32_t>(0x1p-6F));
    return WeighHalves(ToBits(MulAdd(Floats(power), Splat<Floats>(0x1p20F), magnitudes)), 16);
  }
};

}  // namespace quantd::cpu::QUANTD_ISA
