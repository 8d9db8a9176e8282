// The schemes that only change the dtype.
#pragma once

#include "kernels/cpu/simd/primitives.h"

namespace quantd::cpu::QUANTD_ISA {

// Returns the magnitudes' bits, which sort as the magnitudes do, with NaN last.
template <DType From, DType To>
QUANTD_INLINE Words CastVector(const std::byte* input, std::byte* output) {
  const Floats values = LoadFloats<From>(input);
  if constexpr (To == DType::kF16) {
    StoreF16(values, output);
  } else {
    Store(values, output);
  }
  return ToBits(Abs(values));
}

template <DType From, DType To>
float Cast(const std::byte* input, int64_t count, std::byte* output) {
  constexpr int64_t kFromBytes = WorkingFloatBytes(From);
  constexpr int64_t kToBytes = WorkingFloatBytes(To);
  Words largest{};
  int64_t at = 0;
#pragma GCC unroll 4
  for (; at + kLanes <= count; at += kLanes) {
    largest = Max(largest, CastVector<From, To>(input + at * kFromBytes, output + at * kToBytes));
  }
  std::byte last_input[kLanes * kFromBytes] = {};
  std::byte last_output[kLanes * kToBytes];
  __builtin_memcpy(last_input, input + at * kFromBytes, (count - at) * kFromBytes);
  largest = Max(largest, CastVector<From, To>(last_input, last_output));
  __builtin_memcpy(output + at * kToBytes, last_output, (count - at) * kToBytes);
  return BitCast<float>(~LeastLane(~largest));
}

}  // namespace quantd::cpu::QUANTD_ISA
