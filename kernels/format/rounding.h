// Conversions between f32, bf16 and f16. All values are held as f32.
//
// `F` is float, or a compiler vector of floats. The code has no branch on a value, so the same lines serve
// the reference, every SIMD width and the GPU.
#pragma once

#include <cstdint>

#include "kernels/base/portability.h"
#include "kernels/format/dtype.h"

namespace quantd {

// What operators cannot say about F. SIMD code specializes this for its vector type.
template <class F>
struct LaneTraits {
  using Bits = uint32_t;
  using Doubles = double;

  QUANTD_INLINE static bool Any(bool mask) { return mask; }
  // By reference, since a vector of doubles is wider than a register.
  QUANTD_INLINE static void Widen(float x, double& wide) { wide = x; }
  QUANTD_INLINE static float Narrow(const double& wide) { return static_cast<float>(wide); }
};
template <class F>
using BitsOf = typename LaneTraits<F>::Bits;

// The result of comparing two F: bool, or a vector of lane masks.
template <class F>
using MaskOf = decltype(F{} < F{});

inline constexpr uint32_t kSignBit = 0x8000'0000;
inline constexpr uint32_t kExponentBits = 0x7F80'0000;

template <class F>
QUANTD_INLINE BitsOf<F> ToBits(F x) {
  return BitCast<BitsOf<F>>(x);
}

template <class F>
QUANTD_INLINE F Splat(float value) {
  return value - F{};
}

template <class F>
QUANTD_INLINE F Abs(F x) {
  return BitCast<F>(ToBits(x) & ~kSignBit);
}

template <class V>
QUANTD_INLINE V Min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
QUANTD_INLINE V Max(V a, V b) {
  return a > b ? a : b;
}

template <class F>
QUANTD_INLINE MaskOf<F> IsNonFinite(F x) {
  return (ToBits(x) & kExponentBits) == kExponentBits;
}

template <class F>
QUANTD_INLINE F WithSignOf(F sign, F magnitude) {
  return BitCast<F>(ToBits(magnitude) | (ToBits(sign) & kSignBit));
}

// The power of two at or below a normal value's magnitude; 0 for a subnormal one.
template <class F>
QUANTD_INLINE F PowerOfTwoBelow(F x) {
  return BitCast<F>(ToBits(x) & kExponentBits);
}

// Around this, one step of an f32 is 1: adding it rounds to an integer, and leaves that in the low bits.
inline constexpr float kIntegerLever = 0x1.8p23F;

// These two convert integers below 2^22 in magnitude, held in two's complement.
template <class F>
QUANTD_INLINE BitsOf<F> SmallToInteger(F x) {
  return ToBits(x + kIntegerLever) - ToBits(kIntegerLever);
}

template <class F>
QUANTD_INLINE F SmallToFloat(BitsOf<F> integer) {
  return BitCast<F>(integer + ToBits(kIntegerLever)) - kIntegerLever;
}

template <class F>
QUANTD_INLINE F Rint(F x) {
  const F magnitude = Abs(x);
  return WithSignOf(x, magnitude < 0x1p23F ? (magnitude + 0x1p23F) - 0x1p23F : magnitude);
}

// Every rounding here is to nearest, ties to even, and overflows to infinity.
template <class F>
QUANTD_INLINE F RoundToBF16(F x) {
  const BitsOf<F> bits = ToBits(x);
  return BitCast<F>((bits + 0x7FFFU + ((bits >> 16) & 1U)) & 0xFFFF'0000U);
}

template <class F>
QUANTD_INLINE F RoundToF16(F x) {
  // Adding 2^13 times the value's power of two pushes 13 mantissa bits out, and the adder does the rounding.
  // Below 2^-14 the step stays that of f16's subnormals.
  const F magnitude = Abs(x);
  const F lever = Max(PowerOfTwoBelow(x), Splat<F>(0x1p-14F)) * 0x1p13F;
  const F rounded = (magnitude + lever) - lever;
  const BitsOf<F> bits = magnitude >= 65520.0F ? BitsOf<F>{} + kExponentBits : ToBits(rounded);
  return BitCast<F>(bits | (ToBits(x) & kSignBit));
}

template <class F>
QUANTD_INLINE F RoundTo(DType dtype, F x) {
  if (dtype == DType::kBF16) return RoundToBF16(x);
  if (dtype == DType::kF16) return RoundToF16(x);
  return x;
}

QUANTD_INLINE constexpr float LargestFinite(DType dtype) {
  if (dtype == DType::kF16) return 65504.0F;
  return dtype == DType::kBF16 ? 0x1.FEp127F : 0x1.FFFFFEp127F;
}

namespace f16_detail {
inline constexpr uint32_t kRebias = (127 - 15) << 10;
// One step of the f32 0.5 is 2^-24, which is also the step of f16's subnormals.
inline constexpr uint32_t kOneHalf = 0x3F00'0000;
}  // namespace f16_detail

// How `dtype` stores `x`, which it must hold exactly. 16-bit types use the low half.
template <class F>
QUANTD_INLINE BitsOf<F> ToStorage(DType dtype, F x) {
  if (dtype == DType::kF32) return ToBits(x);
  if (dtype == DType::kBF16) return ToBits(x) >> 16;
  const F magnitude = Abs(x);
  const BitsOf<F> subnormal = ToBits(magnitude + 0.5F) - f16_detail::kOneHalf;
  const BitsOf<F> normal = Min((ToBits(magnitude) >> 13) - f16_detail::kRebias, BitsOf<F>{} + 0x7C00U);
  return (magnitude < 0x1p-14F ? subnormal : normal) | ((ToBits(x) & kSignBit) >> 16);
}

template <class F>
QUANTD_INLINE F FromStorage(DType dtype, BitsOf<F> stored) {
  if (dtype == DType::kF32) return BitCast<F>(stored);
  if (dtype == DType::kBF16) return BitCast<F>(stored << 16);
  const BitsOf<F> magnitude = stored & 0x7FFFU;
  const BitsOf<F> subnormal = ToBits(BitCast<F>(magnitude + f16_detail::kOneHalf) - 0.5F);
  const BitsOf<F> normal = (magnitude + f16_detail::kRebias) << 13;
  const BitsOf<F> bits = magnitude < 0x0400U   ? subnormal
                         : magnitude < 0x7C00U ? normal
                                               : normal | kExponentBits;
  return BitCast<F>(bits | ((stored & 0x8000U) << 16));
}

}  // namespace quantd
