#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>
#include <thread>

#include "client/cli/cleanup.h"

namespace quantd::client {

// Such as "2.5 s" or "1:02:03".
std::string FormatDuration(double seconds);

// A bar with the rate and the time left, on stderr if that is a terminal. It erases itself at the end.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t total_bytes);

  // Any thread may call this.
  void Advance(int64_t bytes) { done_bytes_.fetch_add(bytes, std::memory_order_relaxed); }

 private:
  void DrawUntil(const std::stop_token& stop) const;
  std::string Line(int columns) const;

  const int64_t total_bytes_;
  const bool visible_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<int64_t> done_bytes_ = 0;
  Cleanup erase_;
  std::jthread painter_;  // After erase_, so that it stops first.
};

}  // namespace quantd::client
