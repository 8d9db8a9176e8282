#include "server/rpc/quantize_unary.h"

#include <libdeflate.h>

#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "proto/wire.h"
#include "server/rpc/convert.h"

namespace quantd::rpc {
namespace {

constexpr int kMaxInputs = 1024;

// Beside its name and data, a result takes less than this: the parts' specs, or a status with a shortened
// name.
constexpr int64_t kResultOverheadBytes = 2560;
// Only the list of presets, which is ASCII, can take a message this far.
constexpr size_t kMaxMessageBytes = kResultOverheadBytes - 256;
static_assert(kMaxInputs * (kResultOverheadBytes + kMaxNameBytes) < wire::kMaxReplyBytes);

// What is left of the reply for the parts' data.
int64_t RoomForData(const v1::QuantizeRequest& request) {
  int64_t room = wire::kMaxReplyBytes;
  for (const v1::QuantizeInput& input : request.inputs()) {
    room -= kResultOverheadBytes + std::ssize(EchoedName(input.header().tensor().name()));
  }
  return room;
}

absl::StatusOr<QuantizeJob> Accept(const v1::QuantizeInput& input, int64_t& room,
                                   v1::QuantizeResult& result) {
  absl::StatusOr<TensorToQuantize> tensor = FromProto(input.header());
  if (!tensor.ok()) return tensor.status();
  result.set_preset(std::string(tensor->preset));
  QUANTD_RETURN_IF_ERROR(CheckByteCount(tensor->layout, std::ssize(input.data())));
  const int64_t output_bytes = tensor->layout.output_bytes();
  if (output_bytes > room) {
    return Error(Reason::kReplyTooLarge,
                 absl::StrFormat("its result of %s would take the reply past %s; send it with QuantizeStream",
                                 FormatBytes(output_bytes), FormatBytes(wire::kMaxReplyBytes)));
  }
  room -= output_bytes;
  return QuantizeJob{std::move(tensor->layout), reinterpret_cast<const std::byte*>(input.data().data())};
}

// The backend writes straight into the reply.
void PlacePartsIn(v1::QuantizeResult& result, QuantizeJob& job) {
  for (size_t i = 0; i < job.layout.parts().size(); ++i) {
    const Part& part = job.layout.parts()[i];
    v1::Tensor& tensor = *result.add_parts();
    *tensor.mutable_spec() = ToProto(part.name, part.dtype, part.shape);
    tensor.mutable_data()->resize(part.bytes());
    job.parts[i] = reinterpret_cast<std::byte*>(tensor.mutable_data()->data());
  }
}

void Finish(const absl::Status& status, v1::QuantizeResult& result) {
  *result.mutable_status() = ToProto(status);
  if (!status.ok()) result.clear_parts();
  if (status.message().size() > kMaxMessageBytes)
    result.mutable_status()->mutable_message()->resize(kMaxMessageBytes);
  for (const v1::Tensor& part : result.parts()) {
    result.set_crc32(libdeflate_crc32(result.crc32(), part.data().data(), part.data().size()));
  }
}

}  // namespace

absl::Status Quantize(const Call& call, const v1::QuantizeRequest& request, v1::QuantizeResponse& response) {
  const int count = request.inputs_size();
  if (count > kMaxInputs) {
    return Error(Reason::kLimitExceeded,
                 absl::StrFormat("the call has %d tensors; the limit is %d, and QuantizeStream has none",
                                 count, kMaxInputs));
  }

  std::vector<absl::StatusOr<QuantizeJob>> jobs;
  int64_t room = RoomForData(request);
  int64_t memory_bytes = 0;
  for (const v1::QuantizeInput& input : request.inputs()) {
    v1::QuantizeResult& result = *response.add_results();
    result.set_name(EchoedName(input.header().tensor().name()));
    const absl::StatusOr<QuantizeJob>& job = jobs.emplace_back(Accept(input, room, result));
    if (job.ok()) memory_bytes += job->layout.input_bytes() + job->layout.output_bytes();
  }

  const absl::StatusOr<Reservation> reservation = call.server.budget.Reserve(memory_bytes, call.cancelled);
  if (!reservation.ok())
    return WithContext("the call's tensors (QuantizeStream needs less)", reservation.status());
  std::vector<QuantizeJob*> accepted;
  for (int i = 0; i < count; ++i) {
    if (!jobs[i].ok()) continue;
    PlacePartsIn(*response.mutable_results(i), *jobs[i]);
    accepted.push_back(&*jobs[i]);
  }
  if (!accepted.empty()) QUANTD_RETURN_IF_ERROR(call.server.scheduler.Submit(std::move(accepted)).get());

  for (int i = 0; i < count; ++i) {
    const absl::StatusOr<QuantizeJob>& job = jobs[i];
    const absl::Status outcome =
        job.ok() ? ExplainFaults(job->faults, job->layout, job->input, {}) : job.status();
    Finish(call.FinishTensor(request.inputs(i).header().tensor().name(), outcome),
           *response.mutable_results(i));
  }
  return absl::OkStatus();
}

}  // namespace quantd::rpc
