#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/base/portability.h"

namespace quantd {

// Every type that a checkpoint can hold. The numbers are those of quantd.v1.DataType.
enum class DType : uint8_t {
  kF32 = 1,
  kBF16,
  kF16,
  kF64,
  kI8,
  kU8,
  kI16,
  kU16,
  kI32,
  kU32,
  kI64,
  kU64,
  kBool,
  kF8E4M3,
  kF8E5M2,
  kF8E8M0,
  kF8E4M3Fnuz,
  kF8E5M2Fnuz,
  kF6E2M3,
  kF6E3M2,
  kF4,
  kC64,
};

// As safetensors spells it: "BF16", "F8_E4M3".
std::string_view DTypeName(DType dtype);
int DTypeBits(DType dtype);
bool IsFloatingPoint(DType dtype);

// The three types that can be quantized, and that scales are computed in.
QUANTD_INLINE constexpr bool IsWorkingFloat(DType dtype) {
  return dtype == DType::kF32 || dtype == DType::kBF16 || dtype == DType::kF16;
}
QUANTD_INLINE constexpr int64_t WorkingFloatBytes(DType dtype) { return dtype == DType::kF32 ? 4 : 2; }

}  // namespace quantd
