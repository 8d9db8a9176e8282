// Single codes, scales and zeros of a quantized matrix, wherever its packing puts them. For scalar code.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/format/layout.h"

namespace quantd {

using PartPointers = std::array<std::byte*, Layout::kMaxParts>;
using ConstPartPointers = std::array<const std::byte*, Layout::kMaxParts>;

// Some bits in one of the parts. Fewer than 8 never straddle a byte.
struct BitField {
  size_t part = 0;
  int64_t byte = 0;
  int shift = 0;
  int bits = 0;

  uint32_t Read(const ConstPartPointers& parts) const;
  // Leaves the byte's other bits as they are.
  void Write(const PartPointers& parts, uint32_t value) const;
};

// Where the code, scale and zero of the value at a row and column lie.
BitField CodeField(const Layout& layout, int64_t row, int64_t column);
BitField ScaleField(const Layout& layout, int64_t row, int64_t column);
BitField ZeroField(const Layout& layout, int64_t row, int64_t column);

// What one value is dequantized from.
struct StoredValue {
  float code = 0;
  float scale = 1;
  float zero = 0;
  float global_scale = 1;

  // False if any is NaN or infinite, or the global scale is not positive: quantizing never stores that.
  bool IsSound() const;
};

StoredValue ReadStoredValue(const Layout& layout, const ConstPartPointers& parts, int64_t row,
                            int64_t column);

// 1 if the scheme has none.
float ReadGlobalScale(const Layout& layout, const ConstPartPointers& parts);

// Element `index` of an array of working floats, which need not be aligned.
float LoadFloat(DType dtype, const std::byte* values, int64_t index);
void StoreFloat(DType dtype, float value, std::byte* values, int64_t index);

}  // namespace quantd
