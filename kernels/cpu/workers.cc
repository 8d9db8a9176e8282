#include "kernels/cpu/workers.h"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>

namespace quantd::cpu {

// Waking threads for fewer tasks than this costs more processor time than it saves waiting.
constexpr int64_t kLeastTasksToShare = 8;

struct Workers::Arena : tbb::task_arena {
  using task_arena::task_arena;
};

Workers::Workers(int threads, int64_t task_bytes)
    : threads_(threads > 0 ? std::min(threads, tbb::info::default_concurrency())
                           : tbb::info::default_concurrency()),
      task_bytes_(task_bytes),
      arena_(std::make_unique<Arena>(threads_)) {}

Workers::~Workers() = default;

void Workers::Run(size_t count, int64_t bytes, const std::function<void(size_t)>& task) {
  if (threads_ > 1 && bytes >= kLeastTasksToShare * task_bytes_) {
    arena_->execute([&] { tbb::parallel_for(size_t{0}, count, task); });
  } else {
    for (size_t index = 0; index < count; ++index) task(index);
  }
}

}  // namespace quantd::cpu
