// Undoing work both on a normal return and on SIGINT, SIGTERM or SIGHUP.
#pragma once

#include <functional>
#include <mutex>

namespace quantd::client {

// From now on those signals run every live Cleanup, newest first, and then end the process as they would
// have. A thread of its own does that, so no blocked call can delay it. Call this before any thread starts.
void CleanUpOnSignals();

// While this is held, signals wait. Hold it to change what a Cleanup reads, or for steps that must not be cut
// apart.
[[nodiscard]] std::unique_lock<std::recursive_mutex> DeferSignals();

// Runs its action once: on destruction, or on a signal. Make it the last member of its owner.
class Cleanup {
 public:
  explicit Cleanup(std::function<void()> action);
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

 private:
  std::function<void()> action_;
};

}  // namespace quantd::client
