// The vector types of the instruction set being compiled for, which QUANTD_ISA names.
//
// Code in this folder must not call inline functions or templates from outside it, unless they are
// QUANTD_INLINE: the linker would keep one copy for the whole program, and it might be the one that needs
// AVX-512.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/base/portability.h"
#include "kernels/format/rounding.h"

namespace quantd::cpu::QUANTD_ISA {

#if defined(__AVX512BW__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

// Encoding goes a step of values at a time, which yields one vector of byte codes. A step is never more than
// the smallest group.
inline constexpr int kStep = kVectorBytes < 32 ? kVectorBytes : 32;
inline constexpr int kLanes = kVectorBytes / 4;
inline constexpr int kPairsPerStep = kStep / (2 * kLanes);

using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using Ints [[gnu::vector_size(kVectorBytes)]] = int32_t;
using Words [[gnu::vector_size(kVectorBytes)]] = uint32_t;
using Shorts [[gnu::vector_size(kVectorBytes)]] = int16_t;
using Halves [[gnu::vector_size(kVectorBytes)]] = uint16_t;
using SignedBytes [[gnu::vector_size(kStep)]] = int8_t;
using Bytes [[gnu::vector_size(kStep)]] = uint8_t;

// Twice kLanes consecutive values, in whatever order is cheapest to load and to narrow again.
struct Pair {
  Floats first;
  Floats second;
};

struct StepShorts {
  Shorts pairs[kPairsPerStep];
};

template <class V>
QUANTD_INLINE V Load(const void* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V>
QUANTD_INLINE void Store(V vector, void* to) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// The address may lie past the end of the input, which a prefetch allows and pointer arithmetic does not.
template <int64_t kBytes>
QUANTD_INLINE void Prefetch(const std::byte* input, int64_t distance) {
  constexpr int64_t kCacheLineBytes = 64;
  for (int64_t line = 0; line < kBytes; line += kCacheLineBytes) {
    __builtin_prefetch(BitCast<const void*>(BitCast<uintptr_t>(input) + distance + line), /*rw=*/0,
                       /*locality=*/3);
  }
}

}  // namespace quantd::cpu::QUANTD_ISA

template <>
struct quantd::LaneTraits<quantd::cpu::QUANTD_ISA::Floats> {
  using Bits = cpu::QUANTD_ISA::Words;
};
