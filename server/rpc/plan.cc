#include "server/rpc/plan.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "proto/wire.h"
#include "server/policy/checkpoint_plan.h"
#include "server/rpc/convert.h"

namespace quantd::rpc {
namespace {

static_assert(static_cast<int>(TensorRole::kOther) == v1::TensorRole_MAX);

constexpr int64_t kMaxTensors = 2'000'000;
constexpr int64_t kMaxRequestBytes = int64_t{256} << 20;
constexpr size_t kPieceBytes = size_t{1} << 20;

// Gathers a request from its pieces, checking each as it comes.
class PlanRequest {
 public:
  absl::Status Add(const v1::PlanCheckpointRequest& piece) {
    bytes_ += static_cast<int64_t>(piece.ByteSizeLong());
    if (bytes_ > kMaxRequestBytes || std::ssize(tensors_) + piece.tensors_size() > kMaxTensors) {
      return Error(Reason::kLimitExceeded,
                   absl::StrFormat("a plan is limited to %d tensors and a request of %s", kMaxTensors,
                                   FormatBytes(kMaxRequestBytes)));
    }
    for (const v1::TensorSpec& proto : piece.tensors()) {
      absl::StatusOr<TensorSpec> tensor = FromProto(proto);
      if (!tensor.ok()) return ForTensor(proto.name(), tensor.status());
      tensors_.push_back(*std::move(tensor));
    }
    selector_.MergeFrom(piece.selector());
    if (piece.format() != v1::CHECKPOINT_FORMAT_UNSPECIFIED) format_ = piece.format();
    if (!piece.model_config().empty()) model_config_ = piece.model_config();
    return absl::OkStatus();
  }

  absl::StatusOr<CheckpointPlan> Plan() const {
    if (format_ != v1::CHECKPOINT_FORMAT_NATIVE) {
      return Error(
          format_ == v1::CHECKPOINT_FORMAT_UNSPECIFIED ? Reason::kMissingField : Reason::kUnknownField,
          absl::StrFormat("format is %d; it must be CHECKPOINT_FORMAT_NATIVE", format_));
    }
    if (!selector_.has_scheme())
      return Error(Reason::kMissingField, "no selector is given; set selector.scheme");
    const absl::StatusOr<Preset> preset = FromProto(selector_.scheme());
    if (!preset.ok()) return preset.status();
    const absl::StatusOr<ModelConfig> config = ModelConfig::Parse(model_config_);
    if (!config.ok()) return config.status();
    return quantd::PlanCheckpoint(tensors_, *config, *preset);
  }

  const std::string& name(size_t index) const { return tensors_[index].name; }

 private:
  std::vector<TensorSpec> tensors_;
  v1::Selector selector_;
  v1::CheckpointFormat format_ = v1::CHECKPOINT_FORMAT_UNSPECIFIED;
  std::string model_config_;
  int64_t bytes_ = 0;
};

// Returns the bytes that it added.
size_t AddTensor(const std::string& name, const TensorPlan& plan, v1::PlanCheckpointResponse& response) {
  v1::TensorPlan& proto = *response.add_tensors();
  proto.set_name(name);
  proto.set_role(static_cast<v1::TensorRole>(plan.role));
  proto.set_explanation(std::string(plan.explanation));
  if (!plan.preset.empty()) proto.mutable_scheme()->set_preset(std::string(plan.preset));
  for (const PlannedOutput& output : plan.outputs) {
    v1::PlannedOutput& added = *proto.add_outputs();
    added.set_part(std::string(output.part));
    *added.mutable_tensor() = ToProto(output.tensor.name, output.tensor.dtype, output.tensor.shape);
  }
  return proto.ByteSizeLong();
}

void AddSummary(const CheckpointPlan& plan, v1::PlanCheckpointResponse& response) {
  for (const Finding& finding : plan.findings) {
    v1::Finding& added = *response.add_findings();
    added.set_reason(std::string(finding.reason));
    added.set_message(finding.message);
    added.set_tensor(finding.tensor);
  }
  v1::PlanTotals& totals = *response.mutable_totals();
  totals.set_quantized_tensors(plan.totals.quantized_tensors);
  totals.set_copied_tensors(plan.totals.copied_tensors);
  totals.set_input_bytes(plan.totals.input_bytes);
  totals.set_output_bytes(plan.totals.output_bytes);
  totals.set_bits_per_weight(plan.totals.bits_per_weight);
}

}  // namespace

absl::Status PlanCheckpoint(const v1::PlanCheckpointRequest& request, v1::PlanCheckpointResponse& response) {
  PlanRequest whole;
  QUANTD_RETURN_IF_ERROR(whole.Add(request));
  const absl::StatusOr<CheckpointPlan> plan = whole.Plan();
  if (!plan.ok()) return plan.status();
  for (size_t i = 0; i < plan->tensors.size(); ++i) AddTensor(whole.name(i), plan->tensors[i], response);
  AddSummary(*plan, response);
  if (response.ByteSizeLong() <= wire::kMaxReplyBytes) return absl::OkStatus();
  return Error(Reason::kReplyTooLarge,
               absl::StrFormat("the plan for %d tensors exceeds %s; use PlanCheckpointStream",
                               plan->tensors.size(), FormatBytes(wire::kMaxReplyBytes)));
}

absl::Status PlanCheckpointStream(const FrameStream& stream) {
  PlanRequest whole;
  for (grpc::ByteBuffer bytes; stream.read(bytes); bytes.Clear()) {
    v1::PlanCheckpointStreamRequest request;
    if (grpc::ProtoBufferReader reader(&bytes); !request.ParseFromZeroCopyStream(&reader)) {
      return Error(Reason::kProtocolError,
                   "a frame is not a valid PlanCheckpointStreamRequest; names must be UTF-8");
    }
    QUANTD_RETURN_IF_ERROR(RefuseUnknownFields(request));
    QUANTD_RETURN_IF_ERROR(whole.Add(request.piece()));
  }
  const absl::StatusOr<CheckpointPlan> plan = whole.Plan();
  if (!plan.ok()) return plan.status();

  size_t next = 0;
  for (bool last = false; !last;) {
    v1::PlanCheckpointStreamResponse response;
    v1::PlanCheckpointResponse& piece = *response.mutable_piece();
    for (size_t bytes = 0; bytes < kPieceBytes && next < plan->tensors.size(); ++next) {
      bytes += AddTensor(whole.name(next), plan->tensors[next], piece);
    }
    last = next == plan->tensors.size();
    if (last) AddSummary(*plan, piece);
    if (!stream.write(wire::Encode(response))) return absl::CancelledError("the call was cancelled");
  }
  return absl::OkStatus();
}

}  // namespace quantd::rpc
