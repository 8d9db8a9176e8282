#pragma once

#include <atomic>
#include <chrono>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace quantd::client {

// A connected, non-blocking descriptor, or the system's reason why there is none.
absl::StatusOr<int> ConnectUnixSocket(const std::string& path);

// gRPC neither pings, cancels nor closes a connection while a write to it is blocked. On TCP the kernel then
// times out, but a Unix socket would wait for a frozen server for ever. This breaks such a socket.
class SocketWatchdog {
 public:
  // Watches a duplicate of `socket`, and breaks it if it stays full for `timeout` with no progress noted.
  SocketWatchdog(int socket, std::chrono::milliseconds timeout);
  SocketWatchdog(const SocketWatchdog&) = delete;
  SocketWatchdog& operator=(const SocketWatchdog&) = delete;
  ~SocketWatchdog();

  void NoteProgress() { progressed_.store(true, std::memory_order_relaxed); }

  // Makes every read and write fail, those in progress too.
  void Break() const;

  bool timed_out() const { return timed_out_; }

 private:
  void Watch(const std::stop_token& stop, std::chrono::milliseconds timeout);

  const int socket_;
  std::atomic<bool> progressed_ = false;
  std::atomic<bool> timed_out_ = false;
  std::jthread thread_;
};

}  // namespace quantd::client
