// The C++ client of quantd. docs/cpp-client.md has examples.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/stream.h"
#include "quantd/v1/embeddings.pb.h"
#include "quantd/v1/plan.pb.h"
#include "quantd/v1/scheme.pb.h"
#include "quantd/v1/server_info.pb.h"

namespace quantd::client {

class Connection;

struct ClientOptions {
  // How long Connect waits for an answer.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);
  // How long a server may leave a ping unanswered, or its socket unread, before calls to it fail. A server
  // that is merely busy does neither.
  std::chrono::milliseconds unresponsive_timeout = std::chrono::seconds(20);
};

// One stored tensor of a result. Its name is "data", "scale" or the like.
struct Part {
  v1::TensorSpec spec;
  std::vector<std::byte> data;
};

struct QuantizedTensor {
  std::string preset;  // The canonical name.
  std::vector<Part> parts;
  std::optional<v1::ErrorStatistics> statistics;  // If the header asked for them.
};

struct Measurement {
  v1::Range range;
  std::vector<v1::Histogram> histograms;  // If the header asked for them.
};

// Threads may share a Client, and copies share its connection. After a lost connection, later calls
// reconnect. ReasonOf in errors.h gives the stable reason of any error.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH. Fails unless a quantd answers there.
  static absl::StatusOr<Client> Connect(const std::string& address, const ClientOptions& options = {});

  absl::StatusOr<v1::GetServerInfoResponse> GetServerInfo() const;
  absl::StatusOr<v1::ListSchemesResponse> ListSchemes() const;
  absl::StatusOr<v1::GetLayoutResponse> GetLayout(const v1::TensorSpec& tensor,
                                                  const v1::Scheme& scheme) const;

  // These take a request of any size that the server allows. A reply has one entry for each tensor or module,
  // in order.
  absl::StatusOr<v1::PlanCheckpointResponse> PlanCheckpoint(v1::PlanCheckpointRequest request) const;
  absl::StatusOr<v1::ResolveLayersResponse> ResolveLayers(v1::ResolveLayersRequest request) const;
  absl::StatusOr<v1::PlanEmbeddingsResponse> PlanEmbeddings(v1::PlanEmbeddingsRequest request) const;

  // Quantizes a tensor of any size that is in memory.
  absl::StatusOr<QuantizedTensor> Quantize(const v1::TensorSpec& tensor, ByteSpan data,
                                           const std::string& preset, std::stop_token stop = {}) const;
  // The same with all that a header can say: a range, scales, a shard, a transposed form and so on.
  absl::StatusOr<QuantizedTensor> Quantize(v1::QuantizeHeader header, ByteSpan data,
                                           std::stop_token stop = {}) const;

  // These two take the parts that Quantize gave, and choose the header's slab_rows. For Requantize,
  // header.form.quantized is the parts' scheme.
  absl::StatusOr<Part> Dequantize(v1::DequantizeHeader header, std::span<const Part> parts,
                                  std::stop_token stop = {}) const;
  absl::StatusOr<QuantizedTensor> Requantize(v1::QuantizeHeader header, std::span<const Part> parts,
                                             std::stop_token stop = {}) const;

  absl::StatusOr<Measurement> Measure(v1::MeasureHeader header, ByteSpan data,
                                      std::stop_token stop = {}) const;

  // Sends the source's tensors while it delivers their results, in a few MiB of memory. OK means that every
  // tensor reached ResultSink::End. It returns only when it has done with the source and its memory, so a
  // source that can block for long should watch `stop` too.
  absl::Status QuantizeStream(TensorSource& source, ResultSink& sink, std::stop_token stop = {}) const;
  absl::Status DequantizeStream(DequantizeSource& source, ResultSink& sink, std::stop_token stop = {}) const;
  absl::Status MeasureStream(MeasureSource& source, ResultSink& sink, std::stop_token stop = {}) const;

 private:
  explicit Client(std::shared_ptr<const Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

// Keeps gRPC's and protobuf's own logs off stderr, for the whole process, unless GRPC_VERBOSITY is set. What
// they say of a failed call is in its status anyway.
void SilenceGrpcLogs();

}  // namespace quantd::client
