#include "client/cpp/unix_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <system_error>

namespace quantd::client {
namespace {

absl::Status Unavailable(int error) { return absl::UnavailableError(std::generic_category().message(error)); }

bool IsFull(int socket) {
  pollfd request{.fd = socket, .events = POLLOUT};
  return poll(&request, 1, 0) == 0;
}

}  // namespace

absl::StatusOr<int> ConnectUnixSocket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return Unavailable(ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0) return Unavailable(errno);
  if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    const int error = errno;
    close(descriptor);
    return Unavailable(error);
  }
  // The default of about 200 KiB would wake both ends several times for each piece. The kernel caps this.
  constexpr int kSendBufferBytes = 1 << 20;
  setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &kSendBufferBytes, sizeof kSendBufferBytes);
  return descriptor;
}

SocketWatchdog::SocketWatchdog(int socket, std::chrono::milliseconds timeout)
    : socket_(fcntl(socket, F_DUPFD_CLOEXEC, 0)),
      thread_([this, timeout](const std::stop_token& stop) { Watch(stop, timeout); }) {}

SocketWatchdog::~SocketWatchdog() {
  thread_.request_stop();
  thread_.join();
  close(socket_);
}

void SocketWatchdog::Break() const { shutdown(socket_, SHUT_RDWR); }

void SocketWatchdog::Watch(const std::stop_token& stop, std::chrono::milliseconds timeout) {
  // Counting checks, rather than reading a clock, forgives time that this process spent suspended.
  constexpr int kChecks = 10;
  std::mutex mutex;
  std::condition_variable_any never_notified;
  std::unique_lock lock(mutex);
  for (int stalled = 0; stalled < kChecks;) {
    never_notified.wait_for(lock, stop, timeout / kChecks, [] { return false; });
    if (stop.stop_requested()) return;
    stalled = !progressed_.exchange(false) && IsFull(socket_) ? stalled + 1 : 0;
  }
  timed_out_ = true;
  Break();
}

}  // namespace quantd::client
