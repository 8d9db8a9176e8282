#include "client/cpp/client.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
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
constexpr size_t kMaxUnaryBytes = size_t{128} << 10;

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

absl::Status ByteCountMismatch(const v1::TensorSpec& tensor, const std::string& problem) {
  return MakeError(absl::StatusCode::kInvalidArgument, "BYTE_COUNT_MISMATCH",
                   absl::StrFormat("tensor %s: %s", Quote(tensor.name()), problem));
}

// What to send of `data`, unless its size is plainly wrong.
template <class Header>
absl::StatusOr<ByteSpan> DataToSend(const Header& header, ByteSpan data) {
  const std::optional<int64_t> bytes = DataBytes(header.tensor());
  if (!bytes) return ByteSpan();  // The server refuses the header, and says what is wrong with it.
  if (header.form().has_quantized() || *bytes == std::ssize(data)) return data;
  return ByteCountMismatch(header.tensor(), absl::StrFormat("it has %d bytes, but %s takes %d", data.size(),
                                                            DescribeType(header.tensor()), *bytes));
}

// Fails unless `parts` are what the scheme stores for the tensor.
absl::StatusOr<SlabbedParts> CutIntoSlabs(const Client& client, const v1::TensorSpec& tensor,
                                          const v1::Scheme& scheme, std::span<const Part> parts) {
  QUANTD_ASSIGN(const v1::GetLayoutResponse layout, client.GetLayout(tensor, scheme));
  if (std::ssize(parts) != layout.parts_size()) {
    return ByteCountMismatch(tensor, absl::StrFormat("it has %d parts, but the scheme stores %d",
                                                     parts.size(), layout.parts_size()));
  }
  for (int i = 0; i < layout.parts_size(); ++i) {
    const auto& [spec, data] = parts[i];
    const v1::TensorSpec& stored = layout.parts(i).spec();
    if (spec.name() == stored.name() && SameType(spec, stored) && DataBytes(stored) == std::ssize(data))
      continue;
    return ByteCountMismatch(
        tensor,
        absl::StrFormat("part %d is %s, %s in %d bytes, but the scheme stores %s, %s", i, Quote(spec.name()),
                        DescribeType(spec), data.size(), Quote(stored.name()), DescribeType(stored)));
  }
  return SlabbedParts::Create(tensor, layout);
}

// Capped, since the spec of quantized input can claim any size.
MemorySink SinkFor(const v1::TensorSpec& tensor, int64_t sent_bytes) {
  return MemorySink(std::min(DataBytes(tensor).value_or(0), 16 * sent_bytes));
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

absl::StatusOr<v1::ListSchemesResponse> Client::ListSchemes() const {
  grpc::ClientContext context;
  v1::ListSchemesResponse list;
  QUANTD_TRY(
      connection_->Call("/quantd.v1.QuantdService/ListSchemes", context, v1::ListSchemesRequest(), list));
  return list;
}

absl::StatusOr<v1::GetLayoutResponse> Client::GetLayout(const v1::TensorSpec& tensor,
                                                        const v1::Scheme& scheme) const {
  v1::GetLayoutRequest request;
  *request.mutable_tensor() = tensor;
  *request.mutable_scheme() = scheme;
  grpc::ClientContext context;
  v1::GetLayoutResponse layout;
  QUANTD_TRY(connection_->Call("/quantd.v1.QuantdService/GetLayout", context, request, layout));
  return layout;
}

absl::StatusOr<QuantizedTensor> Client::Quantize(const v1::TensorSpec& tensor, ByteSpan data,
                                                 const std::string& preset, std::stop_token stop) const {
  v1::QuantizeHeader header;
  *header.mutable_tensor() = tensor;
  header.mutable_scheme()->set_preset(preset);
  return Quantize(std::move(header), data, std::move(stop));
}

absl::StatusOr<QuantizedTensor> Client::Quantize(v1::QuantizeHeader header, ByteSpan data,
                                                 std::stop_token stop) const {
  QUANTD_ASSIGN(data, DataToSend(header, data));
  MemorySink sink = SinkFor(header.tensor(), std::ssize(data));
  // Quantized input can give a result many times its size.
  if (!header.form().has_quantized() && data.size() + header.ByteSizeLong() <= kMaxUnaryBytes) {
    QUANTD_TRY(QuantizeUnary(*connection_, header, data, sink, std::move(stop)));
  } else {
    MemorySource source(std::move(header), data);
    QUANTD_TRY(QuantizeStream(source, sink, std::move(stop)));
  }
  return sink.Take();
}

absl::StatusOr<Part> Client::Dequantize(v1::DequantizeHeader header, std::span<const Part> parts,
                                        std::stop_token stop) const {
  QUANTD_ASSIGN(SlabbedParts slabbed, CutIntoSlabs(*this, header.tensor(), header.scheme(), parts));
  header.set_slab_rows(slabbed.slab_rows());
  MemorySink sink = SinkFor(header.tensor(), slabbed.bytes());
  PartsSource source(std::move(header), std::move(slabbed), parts);
  QUANTD_TRY(DequantizeStream(source, sink, std::move(stop)));
  return std::move(sink.Take().parts.front());
}

absl::StatusOr<QuantizedTensor> Client::Requantize(v1::QuantizeHeader header, std::span<const Part> parts,
                                                   std::stop_token stop) const {
  QUANTD_ASSIGN(SlabbedParts slabbed, CutIntoSlabs(*this, header.tensor(), header.form().quantized(), parts));
  header.mutable_form()->set_slab_rows(slabbed.slab_rows());
  MemorySink sink = SinkFor(header.tensor(), slabbed.bytes());
  PartsSource source(std::move(header), std::move(slabbed), parts);
  QUANTD_TRY(QuantizeStream(source, sink, std::move(stop)));
  return sink.Take();
}

absl::StatusOr<Measurement> Client::Measure(v1::MeasureHeader header, ByteSpan data,
                                            std::stop_token stop) const {
  QUANTD_ASSIGN(data, DataToSend(header, data));
  MemorySink sink = SinkFor(header.tensor(), std::ssize(data));
  MemorySource source(std::move(header), data);
  QUANTD_TRY(MeasureStream(source, sink, std::move(stop)));
  return sink.TakeMeasurement();
}

void SilenceGrpcLogs() {
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  gpr_set_log_function([](gpr_log_func_args*) {});
  google::protobuf::SetLogHandler(nullptr);
}

}  // namespace quantd::client
