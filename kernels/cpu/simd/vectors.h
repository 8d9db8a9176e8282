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
using Doubles [[gnu::vector_size(2 * kVectorBytes)]] = double;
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

// Copies at most a vector's bytes, leaving zeros in the rest.
template <class V>
QUANTD_INLINE V LoadSome(const void* from, int64_t bytes) {
  if (bytes >= static_cast<int64_t>(sizeof(V))) return Load<V>(from);
  V vector{};
  __builtin_memcpy(&vector, from, bytes);
  return vector;
}

template <class V>
QUANTD_INLINE void StoreSome(V vector, void* to, int64_t bytes) {
  if (bytes >= static_cast<int64_t>(sizeof(V))) {
    Store(vector, to);
  } else {
    __builtin_memcpy(to, &vector, bytes);
  }
}

QUANTD_INLINE Ints LaneNumbers() {
  Ints numbers{};
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) numbers[i] = i;
  return numbers;
}

QUANTD_INLINE Ints FirstLanes(int64_t count) {
  return LaneNumbers() < static_cast<int32_t>(Min<int64_t>(count, kLanes));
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

// What the format headers need to know of Floats. primitives.h defines Any.
template <>
struct quantd::LaneTraits<quantd::cpu::QUANTD_ISA::Floats> {
  using Floats = cpu::QUANTD_ISA::Floats;
  using Bits = cpu::QUANTD_ISA::Words;
  using Doubles = cpu::QUANTD_ISA::Doubles;

  QUANTD_INLINE static bool Any(cpu::QUANTD_ISA::Ints mask);
  QUANTD_INLINE static void Widen(Floats x, Doubles& wide) { wide = __builtin_convertvector(x, Doubles); }
  QUANTD_INLINE static Floats Narrow(const Doubles& wide) { return __builtin_convertvector(wide, Floats); }
};
