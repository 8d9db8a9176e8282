// The dtypes that scales are stored in: the working floats, e4m3, and e8m0, whose byte e means 2^(e - 127).
#pragma once

#include "kernels/format/element.h"
#include "kernels/format/rounding.h"

namespace quantd {

// An e8m0 scale is a power of two already.
template <class F>
QUANTD_INLINE F RoundToScale(DType dtype, F x) {
  return dtype == DType::kF8E4M3 ? RoundToElement(TraitsOf(Element::kE4M3), x) : RoundTo(dtype, x);
}

template <class F>
QUANTD_INLINE BitsOf<F> ScaleToStorage(DType dtype, F scale) {
  if (dtype == DType::kF8E8M0) return ToBits(scale) >> 23;
  if (dtype == DType::kF8E4M3) return EncodeFloat(TraitsOf(Element::kE4M3), scale);
  return ToStorage(dtype, scale);
}

// The NaN codes of the 8-bit dtypes give a value that is not finite.
template <class F>
QUANTD_INLINE F ScaleFromStorage(DType dtype, BitsOf<F> stored) {
  if (dtype == DType::kF8E8M0) return BitCast<F>(Max(stored << 23, BitsOf<F>{} + ToBits(0x1p-127F)));
  if (dtype == DType::kF8E4M3) return DecodeFloat<F>(TraitsOf(Element::kE4M3), stored);
  return FromStorage<F>(dtype, stored);
}

}  // namespace quantd
