#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace quantd::cpu {

// The threads of a CPU backend.
class Workers {
 public:
  // `threads` and `task_bytes` are as in CpuOptions.
  Workers(int threads, int64_t task_bytes);
  ~Workers();

  int threads() const { return threads_; }
  int64_t task_bytes() const { return task_bytes_; }

  // Runs tasks 0 to count - 1, which read `bytes` in all, and returns when all are done.
  void Run(size_t count, int64_t bytes, const std::function<void(size_t)>& task);

 private:
  struct Arena;

  const int threads_;
  const int64_t task_bytes_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace quantd::cpu
