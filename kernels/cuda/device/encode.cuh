// The encode stage: ScaleValue and EncodeValue for a run at a time. Each choice that the recipe makes is one
// branch for the whole run, and the same branch in every thread.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/floats.cuh"
#include "kernels/cuda/device/scale.cuh"
#include "kernels/cuda/device/shared_input.cuh"

namespace quantd::cuda {

using Run = float[kRunValues];

template <DType kType>
__device__ __forceinline__ void RoundPairs(Run& run) {
#pragma unroll
  for (int i = 0; i < kRunValues; i += 2) WidenPair<kType>(NarrowPair<kType>(run[i], run[i + 1]), &run[i]);
}

__device__ __forceinline__ void RoundRun(DType dtype, Run& run) {
  if (dtype == DType::kBF16) {
    RoundPairs<DType::kBF16>(run);
  } else if (dtype == DType::kF16) {
    RoundPairs<DType::kF16>(run);
  }
}

// The correctly rounded quotient in three instructions, from a correctly rounded reciprocal (Markstein's
// method). The excess is subtracted, where a remainder could be added, so that -0 stays -0.
__device__ __forceinline__ float DivideByReciprocal(float dividend, float divisor, float reciprocal) {
  const float estimate = dividend * reciprocal;
  const float excess = __fmaf_rn(estimate, divisor, -dividend);
  return __fmaf_rn(-excess, reciprocal, estimate);
}

__device__ __forceinline__ void ScaleRun(const Recipe& recipe, const Scaler& scaler, Run& run) {
  if (recipe.zero != Zero::kNone) {
#pragma unroll
    for (float& value : run) value -= scaler.shift;
    RoundRun(recipe.element_math, run);
  }
  if (scaler.method == Scaler::Method::kMultiply) {
#pragma unroll
    for (float& value : run) value *= scaler.factor;
  } else if (scaler.method == Scaler::Method::kDivideByReciprocal) {
#pragma unroll
    for (float& value : run) value = DivideByReciprocal(value, scaler.factor, scaler.reciprocal);
  } else {
#pragma unroll
    for (float& value : run) value /= scaler.factor;
  }
  RoundRun(recipe.element_math, run);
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
  return EncodeE4M3(values[0]) | EncodeE4M3(values[1]) << 8 | EncodeE4M3(values[2]) << 16 |
         EncodeE4M3(values[3]) << 24;
#endif
}

// Packs integer codes with an add and a shifted add for each. As in EncodeInteger, adding a lever rounds a
// value into an f32's low bits. Signed codes are lifted above zero there, so that none borrows from the next.
class IntegerPacker {
 public:
  __device__ __forceinline__ explicit IntegerPacker(const Recipe& recipe) {
    const ElementTraits element = TraitsOf(recipe.element);
    const int lift = element.min < 0 ? 1 << (recipe.codes.bits - 1) : 0;
    min_ = static_cast<float>(element.min);
    max_ = static_cast<float>(element.max);
    lever_ = __uint_as_float(kLeverBits + lift);
    flip_ = lift ^ recipe.codes.bias;
  }

  // 32 / kBits values, the first in the low bits.
  template <int kBits>
  __device__ __forceinline__ uint32_t Pack(const float* values) const {
    constexpr uint32_t kOneInEachCode = 0xFFFF'FFFFU / ((1U << kBits) - 1);
    uint32_t word = 0U - kLeverBits * kOneInEachCode;
#pragma unroll
    for (int i = 0; i < 32 / kBits; ++i) {
      word += ToBits(fminf(fmaxf(values[i], min_), max_) + lever_) << (i * kBits);
    }
    return word ^ (flip_ * kOneInEachCode);
  }

 private:
  static constexpr uint32_t kLeverBits = 0x4B40'0000;  // 1.5 * 2^23.

  float min_;
  float max_;
  float lever_;
  uint32_t flip_;  // The lift and the bias are each 0 or a code's top bit, so this turns one into the other.
};

__device__ __forceinline__ uint32_t SwapNibbles(uint32_t word) {
  return (word & 0x0F0F'0F0FU) << 4 | (word >> 4 & 0x0F0F'0F0FU);
}

template <DType kInput>
class RunEncoder {
 public:
  __device__ __forceinline__ explicit RunEncoder(const DeviceMatrix& matrix)
      : recipe_(matrix.recipe), codes_(matrix.codes), integers_(matrix.recipe) {}

  // From run `shared_run` of shared memory to run `matrix_run` of the codes.
  __device__ __forceinline__ void Encode(uint32_t shared_run, Scaler scaler, int64_t matrix_run) const {
    Run run;
#pragma unroll
    for (int i = 0; i < RunVectors(kInput); ++i) {
      WidenVector<kInput>(SharedVector(shared_run * RunVectors(kInput) + i), &run[i * kVectorValues<kInput>]);
    }
    ScaleRun(recipe_, scaler, run);
    Store(run, matrix_run);
  }

 private:
  __device__ __forceinline__ void Store(const Run& run, int64_t index) const {
    if (recipe_.element == Element::kE4M3) {
      reinterpret_cast<uint4*>(codes_)[index] = {PackE4M3(&run[0]), PackE4M3(&run[4]), PackE4M3(&run[8]),
                                                 PackE4M3(&run[12])};
    } else if (recipe_.codes.bits == 8) {
      reinterpret_cast<uint4*>(codes_)[index] = {integers_.Pack<8>(&run[0]), integers_.Pack<8>(&run[4]),
                                                 integers_.Pack<8>(&run[8]), integers_.Pack<8>(&run[12])};
    } else if (recipe_.codes.bits == 4) {
      uint2 words = {integers_.Pack<4>(&run[0]), integers_.Pack<4>(&run[8])};
      if (recipe_.codes.high_first) words = {SwapNibbles(words.x), SwapNibbles(words.y)};
      reinterpret_cast<uint2*>(codes_)[index] = words;
    } else {
      reinterpret_cast<uint32_t*>(codes_)[index] = integers_.Pack<2>(run);
    }
  }

  const Recipe& recipe_;
  std::byte* codes_;
  IntegerPacker integers_;
};

}  // namespace quantd::cuda
