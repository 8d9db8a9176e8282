// The encode stage: ScaleValue and EncodeValue for a run at a time. Each choice that the recipe makes is one
// branch for the whole run, and the same branch in every thread.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/floats.cuh"
#include "kernels/cuda/device/pack.cuh"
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
  __device__ __forceinline__ void Store(Run& run, int64_t index) const {
    if (recipe_.element == Element::kE4M3) {
      reinterpret_cast<uint4*>(codes_)[index] = {PackE4M3(&run[0]), PackE4M3(&run[4]), PackE4M3(&run[8]),
                                                 PackE4M3(&run[12])};
      return;
    }
    integers_.ClampToElement(run);
    if (recipe_.codes.bits == 8) {
      reinterpret_cast<uint4*>(codes_)[index] = {integers_.Pack<8>(&run[0]), integers_.Pack<8>(&run[4]),
                                                 integers_.Pack<8>(&run[8]), integers_.Pack<8>(&run[12])};
    } else if (recipe_.codes.bits == 2) {
      reinterpret_cast<uint32_t*>(codes_)[index] = integers_.Pack<2>(run);
    } else if (recipe_.codes.high_first) {
      reinterpret_cast<uint2*>(codes_)[index] = {integers_.Pack<4, true>(&run[0]),
                                                 integers_.Pack<4, true>(&run[8])};
    } else {
      reinterpret_cast<uint2*>(codes_)[index] = {integers_.Pack<4>(&run[0]), integers_.Pack<4>(&run[8])};
    }
  }

  const Recipe& recipe_;
  std::byte* codes_;
  IntegerPacker integers_;
};

}  // namespace quantd::cuda
