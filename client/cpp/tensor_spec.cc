#include "client/cpp/tensor_spec.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace quantd::client {
namespace {

constexpr std::string_view kEnumPrefix = "DATA_TYPE_";

}  // namespace

std::string DataTypeName(v1::DataType dtype) {
  if (!v1::DataType_IsValid(dtype)) return absl::StrFormat("dtype %d", dtype);
  return v1::DataType_Name(dtype).substr(kEnumPrefix.size());
}

std::optional<v1::DataType> ParseDataType(const std::string& name) {
  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  if (!v1::DataType_Parse(std::string(kEnumPrefix) + name, &dtype) || DataTypeBits(dtype) == 0) {
    return std::nullopt;
  }
  return dtype;
}

int DataTypeBits(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_F64:
    case v1::DATA_TYPE_I64:
    case v1::DATA_TYPE_U64:
    case v1::DATA_TYPE_C64:
      return 64;
    case v1::DATA_TYPE_F32:
    case v1::DATA_TYPE_I32:
    case v1::DATA_TYPE_U32:
      return 32;
    case v1::DATA_TYPE_BF16:
    case v1::DATA_TYPE_F16:
    case v1::DATA_TYPE_I16:
    case v1::DATA_TYPE_U16:
      return 16;
    case v1::DATA_TYPE_I8:
    case v1::DATA_TYPE_U8:
    case v1::DATA_TYPE_BOOL:
    case v1::DATA_TYPE_F8_E4M3:
    case v1::DATA_TYPE_F8_E5M2:
    case v1::DATA_TYPE_F8_E8M0:
    case v1::DATA_TYPE_F8_E4M3FNUZ:
    case v1::DATA_TYPE_F8_E5M2FNUZ:
      return 8;
    case v1::DATA_TYPE_F6_E2M3:
    case v1::DATA_TYPE_F6_E3M2:
      return 6;
    case v1::DATA_TYPE_F4:
      return 4;
    default:
      return 0;
  }
}

std::optional<int64_t> DataBytes(const v1::TensorSpec& spec) {
  constexpr int64_t kMaxBits = int64_t{8} << 56;
  int64_t bits = DataTypeBits(spec.dtype());
  if (bits == 0) return std::nullopt;
  bool empty = false;
  for (const int64_t dimension : spec.shape()) {
    if (dimension < 0) return std::nullopt;
    empty = empty || dimension == 0;
    if (__builtin_mul_overflow(bits, std::max<int64_t>(dimension, 1), &bits) || bits > kMaxBits) {
      return std::nullopt;
    }
  }
  if (empty) return 0;
  if (bits % 8 != 0) return std::nullopt;
  return bits / 8;
}

bool SameType(const v1::TensorSpec& a, const v1::TensorSpec& b) {
  return a.dtype() == b.dtype() && std::ranges::equal(a.shape(), b.shape());
}

std::string DescribeType(const v1::TensorSpec& spec) {
  return absl::StrFormat("%s [%s]", DataTypeName(spec.dtype()), absl::StrJoin(spec.shape(), ", "));
}

}  // namespace quantd::client
