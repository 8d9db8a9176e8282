// primitives.h in portable 16-byte vectors, for any processor.
#pragma once

#include "kernels/cpu/simd/vectors.h"

namespace quantd::cpu::QUANTD_ISA {

using FourHalves [[gnu::vector_size(8)]] = uint16_t;

template <DType T>
QUANTD_INLINE Floats LoadFloats(const std::byte* from) {
  if constexpr (T == DType::kF32) return Load<Floats>(from);
  return FromStorage<Floats>(T, __builtin_convertvector(Load<FourHalves>(from), Words));
}

QUANTD_INLINE Pair WidenBF16(Halves values) {
  return {Floats(__builtin_shufflevector(Halves{}, values, 0, 8, 1, 9, 2, 10, 3, 11)),
          Floats(__builtin_shufflevector(Halves{}, values, 4, 12, 5, 13, 6, 14, 7, 15))};
}

QUANTD_INLINE Floats MulAdd(Floats a, Floats b, Floats c) { return a * b + c; }

QUANTD_INLINE Floats ThroughF16(Floats values) { return RoundToF16(values); }

QUANTD_INLINE void StoreBypassingCache(Floats values, std::byte* to) { Store(values, to); }
QUANTD_INLINE void FinishBypassingStores() {}

QUANTD_INLINE void StoreF16(Floats values, std::byte* to) {
  Store(__builtin_convertvector(ToStorage(DType::kF16, ThroughF16(values)), FourHalves), to);
}

QUANTD_INLINE Ints RoundToInts(Floats values) {
  constexpr float kLever = 0x1.8p23F;  // Around it, one step of an f32 is 1.
  return Ints(ToBits(Max(values, Splat<Floats>(-0x1p15F)) + kLever) - ToBits(kLever));
}

QUANTD_INLINE Ints WeighHalves(Words words, int low) { return Ints((words & 0xFFFFU) * low + (words >> 16)); }

template <class V, class Lane>
QUANTD_INLINE V Clamp(V values, Lane least, Lane most) {
  return Min(Max(values, V{} + least), V{} + most);
}

QUANTD_INLINE Shorts Narrow(Ints first, Ints second) {
  return __builtin_shufflevector(Shorts(Clamp(first, INT16_MIN, INT16_MAX)),
                                 Shorts(Clamp(second, INT16_MIN, INT16_MAX)), 0, 2, 4, 6, 8, 10, 12, 14);
}

QUANTD_INLINE Bytes LowBytes(Shorts first, Shorts second) {
  return __builtin_shufflevector(Bytes(first), Bytes(second), 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24,
                                 26, 28, 30);
}

QUANTD_INLINE Bytes ToBytes(const StepShorts& step, int16_t least, int16_t most) {
  return LowBytes(Clamp(step.pairs[0], least, most), Clamp(step.pairs[1], least, most));
}

QUANTD_INLINE Bytes ToUnsignedBytes(const StepShorts& step) { return ToBytes(step, 0, UINT8_MAX); }
QUANTD_INLINE Bytes ToSignedBytes(const StepShorts& step) { return ToBytes(step, INT8_MIN, INT8_MAX); }

template <bool kInterleaved>
QUANTD_INLINE Bytes Reorder(Bytes bytes) {
  return bytes;
}

QUANTD_INLINE Bytes JoinBytes(Bytes bytes, int even, int odd) {
  const auto pairs = Halves(bytes);
  return LowBytes(
      Shorts((pairs & 0xFF) * static_cast<uint16_t>(even) + (pairs >> 8) * static_cast<uint16_t>(odd)),
      Shorts{});
}

template <class V>
QUANTD_INLINE uint32_t LeastLane(V lanes) {
  auto least = lanes[0];
  for (size_t i = 1; i < sizeof lanes / sizeof least; ++i) least = Min(least, lanes[i]);
  return least;
}

QUANTD_INLINE bool AnyLane(Ints mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }

QUANTD_INLINE Words LoadTwice(const std::byte* from) {
  const auto half = LoadSome<Words>(from, kVectorBytes / 2);
  return __builtin_shufflevector(half, half, 0, 1, 0, 1);
}

}  // namespace quantd::cpu::QUANTD_ISA
