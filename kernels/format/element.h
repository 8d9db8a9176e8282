// The codes that values are quantized to.
#pragma once

#include <cstdint>

#include "kernels/base/portability.h"
#include "kernels/format/rounding.h"

namespace quantd {

enum class Element : uint8_t {
  kI8,
  kI8Restricted,  // Without -128.
  kI4,
  kU8,
  kU4,
  kU2,
  kE4M3,  // Sign, 4 exponent bits (bias 7), 3 mantissa bits. No infinity; 0x7F and 0xFF are NaN.
  kF16,   // These two are plain casts: they have no scale and no range.
  kF32,
};

struct ElementTraits {
  int bits = 0;
  int min = 0;
  int max = 0;
};

QUANTD_INLINE constexpr ElementTraits TraitsOf(Element element) {
  // clang-format off
  switch (element) {
    case Element::kI8:           return {8, -128, 127};
    case Element::kI8Restricted: return {8, -127, 127};
    case Element::kI4:           return {4, -8, 7};
    case Element::kU8:           return {8, 0, 255};
    case Element::kU4:           return {4, 0, 15};
    case Element::kU2:           return {2, 0, 3};
    case Element::kE4M3:         return {8, -448, 448};
    case Element::kF16:          return {16};
    case Element::kF32:          return {32};
  }
  // clang-format on
  return {};
}

// Clamps to the element's range, then rounds to the nearest integer, ties to even.
QUANTD_INLINE int EncodeInteger(ElementTraits element, float value) {
  constexpr float kLever = 0x1.8p23F;  // Around it, one step of an f32 is 1.
  const float clamped = Min(Max(value, static_cast<float>(element.min)), static_cast<float>(element.max));
  return BitCast<int>(clamped + kLever) - BitCast<int>(kLever);
}

// Clamps to +-448, then rounds to the nearest code, ties to the even one. Zero keeps its sign.
QUANTD_INLINE uint32_t EncodeE4M3(float value) {
  const float magnitude = Min(Abs(value), 448.0F);
  const float power = Max(BitCast<float>(ToBits(magnitude) & kExponentBits), 0x1p-6F);
  // The sum's low bits count eighths of `power`: 8 to 16 for a normal value, fewer for a subnormal.
  const uint32_t eighths = ToBits(magnitude + power * 0x1p20F) & 0x1FU;
  const uint32_t octaves = (ToBits(power) - ToBits(0x1p-6F)) >> 23;
  return (octaves * 8 + eighths) | ((ToBits(value) & kSignBit) >> 24);
}

}  // namespace quantd
