// From scaled values to words of codes: the bits of EncodeValue, in as few instructions as the GPU allows.
#pragma once

#include <cstdint>

#include "kernels/format/recipe.h"
#include "kernels/format/rounding.h"

namespace quantd::cuda {

// Byte kByte of each word, the first word's in the low byte.
template <uint32_t kByte>
__device__ __forceinline__ uint32_t GatherBytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  constexpr uint32_t kFromEach = 0x40 + 0x11 * kByte;
  return __byte_perm(__byte_perm(a, b, kFromEach), __byte_perm(c, d, kFromEach), 0x5410);
}

// EncodeE4M3 without the sign, in the low byte; the other bytes hold junk. The lever's low bits are 56, which
// cancels the exponent of 2^-6 there: 56 + 8 * 121 is a multiple of 256.
__device__ __forceinline__ uint32_t E4M3Magnitude(float value) {
  constexpr float kLever = 0x1p20F * (1 + 56 * 0x1p-23F);
  const float magnitude = fminf(fabsf(value), 448.0F);
  const float power = fmaxf(__uint_as_float(ToBits(magnitude) & kExponentBits), 0x1p-6F);
  return ToBits(__fmaf_rn(power, kLever, magnitude)) + (ToBits(power) >> 20);
}

// Four values, the first in the low byte.
__device__ __forceinline__ uint32_t PackE4M3(const float* values) {
#if __CUDA_ARCH__ >= 890
  uint32_t word;
  asm("{ .reg .b16 a, b;"
      "  cvt.rn.satfinite.e4m3x2.f32 a, %2, %1;"
      "  cvt.rn.satfinite.e4m3x2.f32 b, %4, %3;"
      "  mov.b32 %0, {a, b}; }"
      : "=r"(word)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return word;
#else
  const uint32_t signs =
      GatherBytes<3>(ToBits(values[0]), ToBits(values[1]), ToBits(values[2]), ToBits(values[3]));
  return (signs & 0x8080'8080U) | GatherBytes<0>(E4M3Magnitude(values[0]), E4M3Magnitude(values[1]),
                                                 E4M3Magnitude(values[2]), E4M3Magnitude(values[3]));
#endif
}

// Shifts `word` up by two codes, and puts `high` and `low` below it, each clamped to kBits unsigned bits.
template <int kBits>
__device__ __forceinline__ uint32_t PushCodes(uint32_t word, int high, int low) {
  if constexpr (kBits == 8) asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  if constexpr (kBits == 4) asm("cvt.pack.sat.u4.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  if constexpr (kBits == 2) asm("cvt.pack.sat.u2.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  return word;
}

// Integer codes in one and a half instructions each. Signed ones are lifted by half their range and packed as
// unsigned.
class IntegerPacker {
 public:
  __device__ __forceinline__ explicit IntegerPacker(const Recipe& recipe)
      : element_(TraitsOf(recipe.element)) {
    const int lift = element_.min < 0 ? 1 << (recipe.codes.bits - 1) : 0;
    subnormal_lift_ = __int_as_float(lift);
    flip_ = lift ^ recipe.codes.bias;
    fills_its_bits_ = element_.max - element_.min + 1 == 1 << recipe.codes.bits;
  }

  // Pack clamps only to what the bits can hold, so this comes first.
  template <int kCount>
  __device__ __forceinline__ void ClampToElement(float (&values)[kCount]) const {
    if (fills_its_bits_) return;
#pragma unroll
    for (float& value : values) {
      value = fminf(fmaxf(value, static_cast<float>(element_.min)), static_cast<float>(element_.max));
    }
  }

  // 32 / kBits values, the first pair in the low bits.
  template <int kBits, bool kHighFirst = false>
  __device__ __forceinline__ uint32_t Pack(const float* values) const {
    uint32_t word = 0;
#pragma unroll
    for (int i = 32 / kBits - 2; i >= 0; i -= 2) {
      const int first = Round(values[i]);
      const int second = Round(values[i + 1]);
      word = kHighFirst ? PushCodes<kBits>(word, first, second) : PushCodes<kBits>(word, second, first);
    }
    constexpr uint32_t kOneInEachCode = 0xFFFF'FFFFU / ((1U << kBits) - 1);
    return word ^ (flip_ * kOneInEachCode);
  }

 private:
  // The bits of a subnormal f32 count its steps of 2^-149, so this rounds to an integer, ties to even, at
  // several times the rate of a conversion. Results out of range stay on their own side of it.
  __device__ __forceinline__ int Round(float value) const {
    return __float_as_int(__fmaf_rn(value, 0x1p-149F, subnormal_lift_));
  }

  ElementTraits element_;
  float subnormal_lift_;
  uint32_t flip_;  // The lift and the bias are each 0 or a code's top bit, so this turns one into the other.
  bool fills_its_bits_;
};

}  // namespace quantd::cuda
