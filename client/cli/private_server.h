#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/cleanup.h"
#include "client/cli/file.h"

namespace quantd::client {

// A quantd for this process alone, on a Unix socket that only this user can reach. It ends with this object,
// and also if this process is killed, since its standard input then closes.
class PrivateServer {
 public:
  // Returns once it accepts connections.
  static absl::StatusOr<std::unique_ptr<PrivateServer>> Start();

  PrivateServer();  // Use Start.
  ~PrivateServer();

  std::string address() const { return "unix:" + SocketPath().string(); }

  // If it has ended, or does so in a moment: an error that says how, with the end of its log.
  absl::Status CheckAlive();

 private:
  std::filesystem::path SocketPath() const;
  absl::Status MakeFolder();
  absl::Status Spawn();
  absl::Status AwaitReady();
  bool EndsWithin(std::chrono::milliseconds time);
  absl::Status Failure(const std::string& what) const;
  void KillAndRemove();

  std::filesystem::path folder_;
  File log_;
  File lifeline_;   // The other end is its standard input.
  pid_t pid_ = -1;  // -1 once it is reaped.
  int wait_status_ = 0;
  Cleanup cleanup_;
};

}  // namespace quantd::client
