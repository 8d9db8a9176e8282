// From the wire's messages to checked domain values, and back. Nothing behind this validates again.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/format/layout.h"
#include "kernels/format/presets.h"
#include "quantd/v1/scheme.pb.h"
#include "server/policy/tensor_role.h"

namespace quantd::rpc {

inline constexpr size_t kMaxNameBytes = 1024;

// A newer client's field could change what its data means, so ignoring one could give wrong bytes in silence.
absl::Status RefuseUnknownFields(const google::protobuf::Message& message);

// The errors of these do not name the tensor; the caller adds that with ForTensor.
absl::StatusOr<TensorSpec> FromProto(const v1::TensorSpec& spec);
// Takes only a preset's name. ResolveScheme takes fields too.
absl::StatusOr<Preset> FromProto(const v1::Scheme& scheme);

// The name to put in a reply: empty if it is too long to have been accepted.
std::string EchoedName(const std::string& name);

v1::TensorSpec ToProto(std::string_view name, DType dtype, std::span<const int64_t> shape);
v1::Status ToProto(const absl::Status& status);

}  // namespace quantd::rpc
