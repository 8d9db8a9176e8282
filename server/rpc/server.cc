// The one file that knows gRPC's service API. Handlers see only messages, a Call and a FrameStream.
#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "proto/wire.h"
#include "quantd/v1/service.grpc.pb.h"
#include "server/rpc/convert.h"
#include "server/rpc/describe.h"
#include "server/rpc/plan.h"
#include "server/rpc/tensor_stream.h"
#include "server/rpc/tensor_unary.h"

namespace quantd::rpc {
namespace {

// Above what any call can use, so that a tensor too large for Quantize gets our advice and not gRPC's
// refusal.
constexpr int kMaxRequestBytes = 80 << 20;
constexpr int kLeastPingIntervalMs = 5'000;
constexpr int kKeepaliveIntervalMs = 60'000;

using Handler = std::function<absl::Status(const Call&)>;

class Service final : public v1::QuantdService::Service {
 public:
  explicit Service(const Resources& resources) : resources_(resources) {
    ServeRaw("QuantizeStream", rpc::QuantizeStream);
    ServeRaw("DequantizeStream", rpc::DequantizeStream);
    ServeRaw("MeasureStream", rpc::MeasureStream);
    ServeRaw("PlanCheckpointStream", rpc::PlanCheckpointStream);
    ServeRaw("ResolveLayersStream",
             [](const Call&, const FrameStream& stream) { return rpc::ResolveLayersStream(stream); });
    ServeRaw("PlanEmbeddingsStream",
             [](const Call&, const FrameStream& stream) { return rpc::PlanEmbeddingsStream(stream); });
  }

  grpc::Status Quantize(grpc::ServerContext* context, const v1::QuantizeRequest* request,
                        v1::QuantizeResponse* response) override {
    return Serve("Quantize", *context, *request,
                 [&](const Call& call) { return rpc::Quantize(call, *request, *response); });
  }

  grpc::Status Dequantize(grpc::ServerContext* context, const v1::DequantizeRequest* request,
                          v1::DequantizeResponse* response) override {
    return Serve("Dequantize", *context, *request,
                 [&](const Call& call) { return rpc::Dequantize(call, *request, *response); });
  }

  grpc::Status Measure(grpc::ServerContext* context, const v1::MeasureRequest* request,
                       v1::MeasureResponse* response) override {
    return Serve("Measure", *context, *request,
                 [&](const Call& call) { return rpc::Measure(call, *request, *response); });
  }

  grpc::Status GetLayout(grpc::ServerContext* context, const v1::GetLayoutRequest* request,
                         v1::GetLayoutResponse* response) override {
    return Serve("GetLayout", *context, *request,
                 [&](const Call&) { return rpc::GetLayout(*request, *response); });
  }

  grpc::Status PlanCheckpoint(grpc::ServerContext* context, const v1::PlanCheckpointRequest* request,
                              v1::PlanCheckpointResponse* response) override {
    return Serve("PlanCheckpoint", *context, *request,
                 [&](const Call& call) { return rpc::PlanCheckpoint(call, *request, *response); });
  }

  grpc::Status ResolveLayers(grpc::ServerContext* context, const v1::ResolveLayersRequest* request,
                             v1::ResolveLayersResponse* response) override {
    return Serve("ResolveLayers", *context, *request,
                 [&](const Call&) { return rpc::ResolveLayers(*request, *response); });
  }

  grpc::Status PlanEmbeddings(grpc::ServerContext* context, const v1::PlanEmbeddingsRequest* request,
                              v1::PlanEmbeddingsResponse* response) override {
    return Serve("PlanEmbeddings", *context, *request,
                 [&](const Call&) { return rpc::PlanEmbeddings(*request, *response); });
  }

  grpc::Status ListSchemes(grpc::ServerContext* context, const v1::ListSchemesRequest* request,
                           v1::ListSchemesResponse* response) override {
    return Serve("ListSchemes", *context, *request, [&](const Call&) {
      *response = rpc::ListSchemes();
      return absl::OkStatus();
    });
  }

  grpc::Status GetServerInfo(grpc::ServerContext* context, const v1::GetServerInfoRequest* request,
                             v1::GetServerInfoResponse* response) override {
    return Serve("GetServerInfo", *context, *request, [&](const Call&) {
      *response = rpc::GetServerInfo(resources_);
      return absl::OkStatus();
    });
  }

 private:
  grpc::Status Serve(const char* method, grpc::ServerContext& context,
                     const google::protobuf::Message& request, const Handler& handler) {
    return Serve(method, context, [&](const Call& call) {
      QUANTD_RETURN_IF_ERROR(RefuseUnknownFields(request));
      return handler(call);
    });
  }

  grpc::Status Serve(const char* method, grpc::ServerContext& context, const Handler& handler) {
    const auto start = std::chrono::steady_clock::now();
    resources_.metrics.CallStarted();
    const absl::Status status = handler(Call{resources_, [&] { return context.IsCancelled(); }});
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    resources_.metrics.CallFinished(method, status, seconds);
    if (status.ok()) {
      Log(LogLevel::kDebug, absl::StrFormat("%s from %s took %.6f s", method, context.peer(), seconds));
      return grpc::Status::OK;
    }
    Log(LogLevel::kInfo, absl::StrFormat("%s from %s failed: %s", method, context.peer(), status.message()));
    if (const std::string reason = ReasonName(status); !reason.empty()) {
      context.AddTrailingMetadata(wire::kReasonMetadataKey, reason);
    }
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

  // Replaces a generated stream handler by one that sees raw bytes. The synchronous API offers that only
  // through grpc::internal. Beside saving copies, it tells a frame that does not parse from the end of the
  // input.
  void ServeRaw(const char* method, absl::Status (*handler)(const Call&, const FrameStream&)) {
    using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
    const auto serve = [method, handler](Service* self, grpc::ServerContext* context, RawStream* raw) {
      const FrameStream stream{[raw](grpc::ByteBuffer& frame) { return raw->Read(&frame); },
                               [raw](const grpc::ByteBuffer& frame) { return raw->Write(frame); }};
      return self->Serve(method, *context, [&](const Call& call) { return handler(call, stream); });
    };
    const int index = google::protobuf::DescriptorPool::generated_pool()
                          ->FindServiceByName(v1::QuantdService::service_full_name())
                          ->FindMethodByName(method)
                          ->index();
    MarkMethodStreamed(
        index,
        new grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>(serve, this));
  }

  const Resources& resources_;
};

class GrpcServer final : public Server {
 public:
  GrpcServer(const Options& options, const Resources& resources)
      : drain_time_(options.drain_time), service_(resources) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    // gRPC reads the address as a URI, and a socket's path may hold a percent sign.
    const std::string uri = absl::StrReplaceAll(options.address, {{"%", "%25"}});
    builder.AddListeningPort(uri, grpc::InsecureServerCredentials(), &port_);
    builder.RegisterService(&service_);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // Otherwise a second server on a taken port starts in silence and shares its traffic.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Pings find a vanished client, whose stream would hold its memory for ever; clients may do the same.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveIntervalMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kLeastPingIntervalMs);
    for (const auto& [name, value] : wire::WindowArguments(options.stream_window_bytes)) {
      builder.AddChannelArgument(name, value);
    }
    server_ = builder.BuildAndStart();
    if (started())
      server_->GetHealthCheckService()->SetServingStatus(v1::QuantdService::service_full_name(), true);
  }

  ~GrpcServer() override {
    if (!started()) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + drain_time_);
  }

  bool started() const { return server_ != nullptr; }
  int port() const override { return port_; }

 private:
  const std::chrono::seconds drain_time_;
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, const Resources& resources) {
  auto server = std::make_unique<GrpcServer>(options, resources);
  if (!server->started())
    return absl::UnavailableError("cannot listen there; --log-level debug shows gRPC's reason");
  return server;
}

}  // namespace quantd::rpc
