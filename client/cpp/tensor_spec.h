// The names and sizes of dtypes and tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "quantd/v1/tensor.pb.h"

namespace quantd::client {

// As safetensors spells it: "BF16", "F8_E4M3".
std::string DataTypeName(v1::DataType dtype);
std::optional<v1::DataType> ParseDataType(const std::string& name);

// 0 for a type that this client does not know.
int DataTypeBits(v1::DataType dtype);

// Nothing if the dtype is unknown, a dimension is negative, the elements do not fill whole bytes, or the size
// exceeds the server's limit of 2^56 bytes.
std::optional<int64_t> DataBytes(const v1::TensorSpec& spec);

// Whether they have the same dtype and shape.
bool SameType(const v1::TensorSpec& a, const v1::TensorSpec& b);

// Such as "BF16 [4096, 128]".
std::string DescribeType(const v1::TensorSpec& spec);

}  // namespace quantd::client
