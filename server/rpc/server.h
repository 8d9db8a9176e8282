#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/call.h"

namespace quantd::rpc {

// The gRPC server, with health and reflection.
class Server {
 public:
  struct Options {
    std::string address;
    int stream_window_bytes = 0;  // 0 lets gRPC size it.
    // How long calls in progress get to finish at shutdown.
    std::chrono::seconds drain_time{20};
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options, const Resources& resources);

  // Reports NOT_SERVING, takes no more calls, and waits for those in progress.
  virtual ~Server() = default;

  virtual int port() const = 0;
};

}  // namespace quantd::rpc
