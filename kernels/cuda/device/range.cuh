// The range stage: the least and greatest of some values, or NaN if one of them is.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/constant.cuh"
#include "kernels/cuda/device/floats.cuh"
#include "kernels/format/rounding.h"

namespace quantd::cuda {

struct alignas(8) Range {
  float low;
  float high;

  __device__ __forceinline__ static Range Empty() {
    return {BitCast<float>(kExponentBits), BitCast<float>(kExponentBits | kSignBit)};
  }
};

__device__ __forceinline__ Range Merge(Range a, Range b) {
  return {__uint_as_float(WordMin<DType::kF32>(ToBits(a.low), ToBits(b.low))),
          __uint_as_float(WordMax<DType::kF32>(ToBits(a.high), ToBits(b.high)))};
}

__device__ __forceinline__ bool HoldsNonFinite(Range range) {
  return IsNonFinite(range.low) || IsNonFinite(range.high);
}

// Over each aligned group of `lanes`, a power of two. The whole warp must call it.
__device__ __forceinline__ Range MergeAcrossLanes(Range range, uint32_t lanes) {
  for (uint32_t distance = lanes / 2; distance > 0; distance /= 2) {
    range = Merge(range, {__shfl_xor_sync(kAllLanes, range.low, distance),
                          __shfl_xor_sync(kAllLanes, range.high, distance)});
  }
  return range;
}

// Of every `step`th value from `first` up to `end`.
__device__ __forceinline__ Range RangeOfValues(DType dtype, const std::byte* values, int64_t first,
                                               int64_t end, int64_t step) {
  Range range = Range::Empty();
  WithWorkingFloat(dtype, [&]<DType kType>() {
#pragma unroll 4
    for (int64_t i = first; i < end; i += step) {
      const float value = LoadValue(kType, values, i);
      range = Merge(range, {value, value});
    }
  });
  return range;
}

// One thread's range. It compares values as they are stored, so 16-bit ones go two at a time.
template <DType kInput>
class RangeFinder {
 public:
  __device__ __forceinline__ void Add(uint4 vector) {
    const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
    for (const uint32_t word : words) {
      low_ = WordMin<kInput>(low_, word);
      high_ = WordMax<kInput>(high_, word);
    }
  }

  __device__ __forceinline__ Range range() const {
    if constexpr (kInput == DType::kF32) {
      return {__uint_as_float(low_), __uint_as_float(high_)};
    } else {
      float lows[2];
      float highs[2];
      WidenPair<kInput>(low_, lows);
      WidenPair<kInput>(high_, highs);
      return Merge({lows[0], highs[0]}, {lows[1], highs[1]});
    }
  }

 private:
  static constexpr uint32_t kInfinities = kInput == DType::kF32    ? 0x7F80'0000
                                          : kInput == DType::kBF16 ? 0x7F80'7F80
                                                                   : 0x7C00'7C00;
  static constexpr uint32_t kSigns = kInput == DType::kF32 ? 0x8000'0000 : 0x8000'8000;

  uint32_t low_ = kInfinities;
  uint32_t high_ = kInfinities | kSigns;
};

}  // namespace quantd::cuda
