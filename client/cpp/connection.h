// gRPC channels and calls, for the library's own sources.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/address.h"
#include "client/cpp/client.h"
#include "client/cpp/unix_socket.h"

namespace quantd::client {

// The way to one server. Thread-safe.
class Connection {
 public:
  // The first call connects.
  Connection(Address address, const ClientOptions& options);

  // `method` is a path such as "/quantd.v1.QuantdService/Quantize". Keep requests small: see SocketWatchdog.
  absl::Status Call(const char* method, grpc::ClientContext& context,
                    const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response) const;

 private:
  friend class StreamCall;

  absl::Status Translate(const grpc::Status& status, const grpc::ClientContext& context) const;
  absl::Status Unreachable(const std::string& cause) const;

  const Address address_;
  const ClientOptions options_;
  const std::shared_ptr<grpc::Channel> channel_;
};

// A two-way stream of encoded messages. One thread may write while another reads, and any may abort.
class StreamCall {
 public:
  static absl::StatusOr<std::unique_ptr<StreamCall>> Start(const Connection& connection, const char* method);

  // Use Start. `socket` is a Unix socket for this call alone, or -1 for the connection's shared channel.
  StreamCall(const Connection& connection, const char* method, int socket);

  // These return false once the call has ended; Finish says why.
  bool Write(const grpc::ByteBuffer& message);
  bool Write(const google::protobuf::MessageLite& message);
  bool WritesDone() { return stream_->WritesDone(); }
  bool Read(grpc::ByteBuffer& message) { return stream_->Read(&message); }

  void Abort();

  // Call this once, after Read has returned false or after Abort.
  absl::Status Finish();

 private:
  const Connection& connection_;
  std::unique_ptr<SocketWatchdog> watchdog_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream_;
};

}  // namespace quantd::client
