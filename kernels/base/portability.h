// What the headers shared by scalar, SIMD and device code need from the compiler.
#pragma once

#include <cstdint>

// Always inlined, so that the linker can never hand baseline code a copy that was compiled for AVX-512.
#ifdef __CUDACC__
#define QUANTD_INLINE __host__ __device__ __forceinline__
#else
#define QUANTD_INLINE [[gnu::always_inline]] inline
#endif

namespace quantd {

template <class To, class From>
QUANTD_INLINE constexpr To BitCast(From from) {
  return __builtin_bit_cast(To, from);
}

// For a non-negative dividend; cannot overflow.
QUANTD_INLINE constexpr int64_t CeilDiv(int64_t dividend, int64_t divisor) {
  return dividend / divisor + (dividend % divisor != 0 ? 1 : 0);
}

QUANTD_INLINE constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace quantd
