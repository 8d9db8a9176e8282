// EncodeValue of value_rule.h, a step at a time, for values that the caller has kept moderate.
#pragma once

#include "kernels/cpu/simd/primitives.h"
#include "kernels/cpu/simd/tuning.h"

namespace quantd::cpu::QUANTD_ISA {

struct Step {
  Pair pairs[kPairsPerStep];
  Bytes signs;  // For an encoder that takes magnitudes: the top bit of each byte.
};

// kInterleaved is the quicker way to load bf16, but leaves each pair's values out of order.
template <DType T, bool kInterleaved>
QUANTD_INLINE Pair LoadPair(const std::byte* step, int index) {
  const std::byte* from = step + WorkingFloatBytes(T) * 2 * kLanes * index;
  if constexpr (kInterleaved) return WidenBF16(Load<Halves>(from));
  return {LoadFloats<T>(from), LoadFloats<T>(from + WorkingFloatBytes(T) * kLanes)};
}

// Returns a step's packed codes, none of which may exceed `bits` bits, in the first kStep * bits / 8 bytes.
QUANTD_INLINE Bytes PackCodes(Bytes codes, int bits, bool high_first) {
  if (bits == 2) codes = JoinBytes(codes, high_first ? 4 : 1, high_first ? 1 : 4);
  if (bits <= 4) codes = JoinBytes(codes, high_first ? 16 : 1, high_first ? 1 : 16);
  return codes;
}

template <bool kSigned, int kStoredBits>
class IntegerEncoder {
 public:
  static constexpr int kBits = kStoredBits;

  QUANTD_INLINE explicit IntegerEncoder(const Recipe& recipe) {
    const ElementTraits element = TraitsOf(recipe.element);
    lowest_ += static_cast<int8_t>(element.min);
    highest_ += static_cast<uint8_t>(element.max);
    bias_ += static_cast<uint8_t>(recipe.codes.bias);
  }

  template <DType T, bool kInterleaved>
  QUANTD_INLINE static Step LoadStep(const std::byte* from) {
    Step step{};
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) step.pairs[i] = LoadPair<T, kInterleaved>(from, i);
    return step;
  }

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
template <Element kElement, uint8_t kHighestCode, bool kDropsSignOfZero = false>
class FloatEncoder {
 public:
  static constexpr int kBits = TraitsOf(kElement).bits;

  QUANTD_INLINE explicit FloatEncoder(const Recipe& /*recipe*/) {}

  template <DType T, bool kInterleaved>
  QUANTD_INLINE static Step LoadStep(const std::byte* from) {
    Step step;
    StepShorts signs;  // Saturation keeps a sign bit.
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      if constexpr (kInterleaved) {
        signs.pairs[i] = Load<Shorts>(from + sizeof(Shorts) * i);
        step.pairs[i] = WidenBF16(Halves(signs.pairs[i]) & 0x7FFF);
      } else {
        const Pair values = LoadPair<T, false>(from, i);
        signs.pairs[i] = Narrow(Ints(values.first), Ints(values.second));
        step.pairs[i] = {Abs(values.first), Abs(values.second)};
      }
    }
    step.signs = ToSignedBytes(signs);
    return step;
  }

  QUANTD_INLINE static Bytes Encode(const Step& step) {
    StepShorts codes;
    StepShorts magnitudes;  // Saturation keeps them from being 0, too.
#pragma GCC unroll 2
    for (int i = 0; i < kPairsPerStep; ++i) {
      const Pair& pair = step.pairs[i];
      const auto scaled_codes = Halves(Narrow(ScaledCode(pair.first), ScaledCode(pair.second)));
      codes.pairs[i] = Shorts((scaled_codes >> kCodeShift) - kLowestLeverCode);
      magnitudes.pairs[i] = Narrow(Ints(pair.first), Ints(pair.second));
    }
    Bytes signs = step.signs;
    if constexpr (kDropsSignOfZero) signs &= -ToSignedBytes(magnitudes);
    signs = kBits == 8 ? signs & 0x80 : Bytes(SignedBytes(signs) < 0) & 0x08;
    return Min(ToUnsignedBytes(codes), Bytes{} + kHighestCode) | signs;
  }

 private:
  static constexpr int kMantissaBits = TraitsOf(kElement).mantissa_bits;
  static constexpr int kMinExponent = TraitsOf(kElement).min_exponent;
  static constexpr int kCodeShift = 7 - kMantissaBits;
  static constexpr uint16_t kLowestLeverCode = (127 + kMinExponent + 23 - kMantissaBits) << kMantissaBits;

  // As in EncodeFloat, the sum with a lever has the steps in its low half, and 128 times the lever's exponent
  // in its high half. One multiply-add of the halves gives the code, shifted left and plus a constant.
  QUANTD_INLINE static Ints ScaledCode(Floats magnitudes) {
    const Ints power =
        Max(Ints(PowerOfTwoBelow(magnitudes)), Ints{} + BitCast<int32_t>(PowerOfTwo(kMinExponent)));
    const Floats sum = MulAdd(Floats(power), Splat<Floats>(PowerOfTwo(23 - kMantissaBits)), magnitudes);
    return WeighHalves(ToBits(sum), 1 << kCodeShift);
  }
};

template <Codes kCodes>
QUANTD_INLINE auto MakeEncoder(const Recipe& recipe) {
  // clang-format off
  if constexpr (kCodes == Codes::kSigned8)       return IntegerEncoder<true, 8>(recipe);
  if constexpr (kCodes == Codes::kSigned4)       return IntegerEncoder<true, 4>(recipe);
  if constexpr (kCodes == Codes::kUnsigned8)     return IntegerEncoder<false, 8>(recipe);
  if constexpr (kCodes == Codes::kUnsigned4)     return IntegerEncoder<false, 4>(recipe);
  if constexpr (kCodes == Codes::kUnsigned2)     return IntegerEncoder<false, 2>(recipe);
  if constexpr (kCodes == Codes::kE4M3)          return FloatEncoder<Element::kE4M3, 0x7E>(recipe);
  if constexpr (kCodes == Codes::kE5M2)          return FloatEncoder<Element::kE5M2, 0x7B>(recipe);
  if constexpr (kCodes == Codes::kE2M1)          return FloatEncoder<Element::kE2M1, 7>(recipe);
  if constexpr (kCodes == Codes::kE2M1Unsigned0) return FloatEncoder<Element::kE2M1, 7, true>(recipe);
  // clang-format on
}

}  // namespace quantd::cpu::QUANTD_ISA
