#include "server/rpc/convert.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd::rpc {

static_assert(static_cast<int>(DType::kF32) == v1::DATA_TYPE_F32 &&
              static_cast<int>(DType::kC64) == v1::DataType_MAX);

absl::Status RefuseUnknownFields(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Error(
        Reason::kUnknownField,
        absl::StrFormat("%s has a field numbered %d, which quantd %s does not know; upgrade the server",
                        message.GetTypeName(), unknown.field(0).number(), QUANTD_VERSION));
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      QUANTD_RETURN_IF_ERROR(RefuseUnknownFields(reflection.GetMessage(message, field)));
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      QUANTD_RETURN_IF_ERROR(RefuseUnknownFields(reflection.GetRepeatedMessage(message, field, i)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorSpec> FromProto(const v1::TensorSpec& spec) {
  if (spec.name().size() > kMaxNameBytes) {
    return Error(Reason::kLimitExceeded, absl::StrFormat("the name has %d bytes; the limit is %d",
                                                         spec.name().size(), kMaxNameBytes));
  }
  if (spec.dtype() == v1::DATA_TYPE_UNSPECIFIED || !v1::DataType_IsValid(spec.dtype())) {
    return Error(
        Reason::kUnsupportedDtype,
        absl::StrFormat("dtype is %d; it must be set to a DataType such as DATA_TYPE_BF16", spec.dtype()));
  }
  return TensorSpec{
      spec.name(), static_cast<DType>(spec.dtype()), {spec.shape().begin(), spec.shape().end()}};
}

absl::StatusOr<Preset> FromProto(const v1::Scheme& scheme) {
  if (scheme.has_preset()) return FindPreset(scheme.preset());
  if (scheme.has_fields()) {
    return Error(Reason::kInvalidScheme,
                 "a checkpoint records its schemes by name; set scheme.preset, not fields");
  }
  return Error(Reason::kMissingField, "no scheme is given; set scheme.preset to a name from ListSchemes");
}

std::string EchoedName(const std::string& name) { return name.size() <= kMaxNameBytes ? name : ""; }

v1::TensorSpec ToProto(std::string_view name, DType dtype, std::span<const int64_t> shape) {
  v1::TensorSpec spec;
  spec.set_name(std::string(name));
  spec.set_dtype(static_cast<v1::DataType>(dtype));
  spec.mutable_shape()->Add(shape.begin(), shape.end());
  return spec;
}

v1::Status ToProto(const absl::Status& status) {
  v1::Status proto;
  proto.set_code(status.raw_code());
  proto.set_reason(ReasonName(status));
  proto.set_message(std::string(status.message()));
  if (const std::optional<Position> position = PositionOf(status)) {
    proto.set_row(position->row);
    if (position->column) proto.set_column(*position->column);
  }
  return proto;
}

}  // namespace quantd::rpc
