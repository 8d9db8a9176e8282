#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/cpp/errors.h"
#include "client/cpp/text.h"
#include "proto/wire.h"

namespace quantd::client {
namespace {

// The server permits a ping every 10 s.
constexpr int kPingIntervalMs = 12'000;
constexpr int kMaxReconnectDelayMs = 2'000;

grpc::ChannelArguments ArgumentsFor(const Address& address, const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : wire::WindowArguments()) arguments.SetInt(name, value);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, static_cast<int>(options.unresponsive_timeout.count()));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A new client should not inherit the back-off of one that failed earlier.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMaxReconnectDelayMs);
  // To be able to retry, gRPC would hold on to the buffers that it has sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  if (address.is_local) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!address.socket_path.empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return arguments;
}

// gRPC nests its causes, as in "failed to connect to all addresses; last error: ...: Connection refused".
std::string InnermostCause(const std::string& message) {
  if (absl::StrContains(message, "DNS resolution failed")) return "its host name does not resolve";
  if (absl::StrContains(message, "keepalive") || absl::StrContains(message, "timed out")) {
    return "it stopped answering";
  }
  if (absl::StrContains(message, "Socket closed")) return "the connection was closed";
  const size_t separator = message.rfind(": ");
  return separator == std::string::npos ? message : message.substr(separator + 2);
}

}  // namespace

Connection::Connection(Address address, const ClientOptions& options)
    : address_(std::move(address)),
      options_(options),
      channel_(grpc::CreateCustomChannel(address_.grpc_target, grpc::InsecureChannelCredentials(),
                                         ArgumentsFor(address_, options))) {}

// This and StreamCall use what generated stubs use, since those cannot send a message in slices.
absl::Status Connection::Call(const char* method, grpc::ClientContext& context,
                              const google::protobuf::MessageLite& request,
                              google::protobuf::MessageLite& response) const {
  const grpc::internal::RpcMethod rpc(method, grpc::internal::RpcMethod::NORMAL_RPC);
  return Translate(grpc::internal::BlockingUnaryCall(channel_.get(), rpc, &context, request, &response),
                   context);
}

absl::Status Connection::Unreachable(const std::string& cause) const {
  return MakeError(absl::StatusCode::kUnavailable, "SERVER_UNREACHABLE",
                   absl::StrFormat("cannot reach quantd at %s: %s", Printable(address_.text), cause));
}

absl::Status Connection::Translate(const grpc::Status& status, const grpc::ClientContext& context) const {
  if (status.ok()) return absl::OkStatus();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto reason = trailers.find(wire::kReasonMetadataKey); reason != trailers.end()) {
    return MakeError(code, Printable({reason->second.data(), reason->second.size()}), status.error_message());
  }
  if (code == absl::StatusCode::kUnavailable) return Unreachable(InnermostCause(status.error_message()));
  if (code == absl::StatusCode::kDeadlineExceeded) return Unreachable("it did not answer in time");
  if (code == absl::StatusCode::kUnimplemented) {
    return absl::UnimplementedError(absl::StrFormat(
        "the server at %s lacks this call: it is not a quantd, or is too old", Printable(address_.text)));
  }
  return {code,
          absl::StrFormat("the call to %s failed: %s", Printable(address_.text), status.error_message())};
}

absl::StatusOr<std::unique_ptr<StreamCall>> StreamCall::Start(const Connection& connection,
                                                              const char* method) {
  if (connection.address_.socket_path.empty()) return std::make_unique<StreamCall>(connection, method, -1);
  const absl::StatusOr<int> socket = ConnectUnixSocket(connection.address_.socket_path);
  if (!socket.ok()) return connection.Unreachable(std::string(socket.status().message()));
  return std::make_unique<StreamCall>(connection, method, *socket);
}

StreamCall::StreamCall(const Connection& connection, const char* method, int socket)
    : connection_(connection), channel_(connection.channel_) {
  if (socket >= 0) {
    watchdog_ = std::make_unique<SocketWatchdog>(socket, connection.options_.unresponsive_timeout);
    channel_ = grpc::CreateCustomInsecureChannelFromFd(
        "quantd", socket, ArgumentsFor(connection.address_, connection.options_));
  }
  const grpc::internal::RpcMethod rpc(method, grpc::internal::RpcMethod::BIDI_STREAMING);
  stream_.reset(grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
      channel_.get(), rpc, &context_));
}

bool StreamCall::Write(const grpc::ByteBuffer& message) {
  if (watchdog_) watchdog_->NoteProgress();
  return stream_->Write(message);
}

bool StreamCall::Write(const google::protobuf::MessageLite& message) { return Write(wire::Encode(message)); }

void StreamCall::Abort() {
  context_.TryCancel();
  if (watchdog_) watchdog_->Break();
}

absl::Status StreamCall::Finish() {
  const grpc::Status status = stream_->Finish();
  if (watchdog_ && watchdog_->timed_out()) return connection_.Unreachable("it stopped answering");
  return connection_.Translate(status, context_);
}

}  // namespace quantd::client
