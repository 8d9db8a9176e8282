#include "client/cpp/client.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <cstdlib>

#include "absl/strings/str_format.h"
#include "client/cpp/connection.h"
#include "client/cpp/errors.h"
#include "client/cpp/in_memory.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

constexpr const char* kGetServerInfo = "/quantd.v1.QuantdService/GetServerInfo";

// Above this a stream, which copies less, is no slower; and a request this small fits in a socket's buffer.
constexpr int64_t kMaxUnaryBytes = int64_t{128} << 10;
constexpr size_t kPlanPieceBytes = size_t{512} << 10;

// Stops early if the call has ended.
void SendPlanRequest(v1::PlanCheckpointRequest request, StreamCall& call) {
  google::protobuf::RepeatedPtrField<v1::TensorSpec> tensors;
  tensors.Swap(request.mutable_tensors());
  v1::PlanCheckpointStreamRequest message;
  *message.mutable_piece() = std::move(request);
  size_t bytes = message.ByteSizeLong();
  for (v1::TensorSpec& tensor : tensors) {
    if (bytes >= kPlanPieceBytes) {
      if (!call.Write(message)) return;
      message.Clear();
      bytes = 0;
    }
    bytes += tensor.ByteSizeLong() + 4;  // With its tag and length.
    *message.mutable_piece()->add_tensors() = std::move(tensor);
  }
  if (call.Write(message)) call.WritesDone();
}

absl::Status ReceivePlan(StreamCall& call, v1::PlanCheckpointResponse& plan) {
  grpc::ByteBuffer encoded;
  while (call.Read(encoded)) {
    v1::PlanCheckpointStreamResponse message;
    if (!grpc::SerializationTraits<v1::PlanCheckpointStreamResponse>::Deserialize(&encoded, &message).ok()) {
      return BadReply("a piece of the plan does not parse");
    }
    plan.MergeFrom(message.piece());
  }
  return absl::OkStatus();
}

absl::Status QuantizeUnary(const Connection& connection, const v1::QuantizeHeader& header, ByteSpan data,
                           ResultSink& sink, std::stop_token stop) {
  v1::QuantizeRequest request;
  v1::QuantizeInput& input = *request.add_inputs();
  *input.mutable_header() = header;
  if (!data.empty()) input.set_data(data.data(), data.size());

  grpc::ClientContext context;
  const std::stop_callback on_stop(std::move(stop), [&context] { context.TryCancel(); });
  v1::QuantizeResponse response;
  QUANTD_TRY(connection.Call("/quantd.v1.QuantdService/Quantize", context, request, response));
  if (response.results_size() != 1) return BadReply("it does not have one result for the one input");
  return DeliverResult(header.tensor().name(), response.results(0), sink);
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address, const ClientOptions& options) {
  QUANTD_ASSIGN(Address parsed, ParseAddress(address));
  auto connection = std::make_shared<const Connection>(std::move(parsed), options);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + options.connect_timeout);
  v1::GetServerInfoResponse info;
  QUANTD_TRY(connection->Call(kGetServerInfo, context, v1::GetServerInfoRequest(), info));
  return Client(std::move(connection));
}

absl::StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo() const {
  grpc::ClientContext context;
  v1::GetServerInfoResponse info;
  QUANTD_TRY(connection_->Call(kGetServerInfo, context, v1::GetServerInfoRequest(), info));
  return info;
}

absl::StatusOr<std::vector<v1::SchemeInfo>> Client::ListSchemes() const {
  grpc::ClientContext context;
  v1::ListSchemesResponse list;
  QUANTD_TRY(
      connection_->Call("/quantd.v1.QuantdService/ListSchemes", context, v1::ListSchemesRequest(), list));
  return std::vector(list.schemes().begin(), list.schemes().end());
}

absl::StatusOr<v1::PlanCheckpointResponse> Client::PlanCheckpoint(v1::PlanCheckpointRequest request) const {
  const int tensors = request.tensors_size();
  QUANTD_ASSIGN(const auto call,
                StreamCall::Start(*connection_, "/quantd.v1.QuantdService/PlanCheckpointStream"));
  SendPlanRequest(std::move(request), *call);
  v1::PlanCheckpointResponse plan;
  const absl::Status received = ReceivePlan(*call, plan);
  if (!received.ok()) call->Abort();
  const absl::Status ending = call->Finish();
  QUANTD_TRY(received);
  QUANTD_TRY(ending);
  if (plan.tensors_size() != tensors) {
    return BadReply(absl::StrFormat("the plan has %d tensors instead of %d", plan.tensors_size(), tensors));
  }
  return plan;
}

absl::StatusOr<QuantizedTensor> Client::Quantize(const v1::TensorSpec& tensor, ByteSpan data,
                                                 const std::string& preset, std::stop_token stop) const {
  const std::optional<int64_t> bytes = DataBytes(tensor);
  if (bytes && *bytes != std::ssize(data)) {
    return MakeError(absl::StatusCode::kInvalidArgument, "BYTE_COUNT_MISMATCH",
                     absl::StrFormat("tensor %s: it has %d bytes, but %s takes %d", Quote(tensor.name()),
                                     data.size(), DescribeType(tensor), *bytes));
  }
  if (!bytes) data = {};  // The server refuses the header, and says what is wrong with it.

  v1::QuantizeHeader header;
  *header.mutable_tensor() = tensor;
  header.mutable_scheme()->set_preset(preset);
  MemorySink sink(std::ssize(data));
  if (std::ssize(data) <= kMaxUnaryBytes) {
    QUANTD_TRY(QuantizeUnary(*connection_, header, data, sink, std::move(stop)));
  } else {
    MemorySource source(std::move(header), data);
    QUANTD_TRY(QuantizeStream(source, sink, std::move(stop)));
  }
  return sink.Take();
}

void SilenceGrpcLogs() {
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  gpr_set_log_function([](gpr_log_func_args*) {});
  google::protobuf::SetLogHandler(nullptr);
}

}  // namespace quantd::client
