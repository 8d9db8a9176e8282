#include "kernels/cpu/find_ranges.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <vector>

namespace quantd::cpu {
namespace {

// Enough that merging a task's ranges into the job's costs little beside finding them.
constexpr int64_t kLeastRowsOfColumns = 1024;
// Wide tasks read memory in long runs, so they are narrowed only to give each thread one, and only this far.
constexpr int64_t kLeastColumns = 512;

// A rectangle of a job's values. Along the tensor's axis they are all one row.
struct Task {
  MeasureJob* job = nullptr;
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

void AddTasks(MeasureJob& job, const Workers& workers, std::vector<Task>& tasks) {
  const int64_t values = std::max<int64_t>(workers.task_bytes() / WorkingFloatBytes(job.dtype), 1);
  const auto cut = [&](int64_t rows, int64_t height, int64_t columns, int64_t width) {
    for (int64_t row = 0; row < rows; row += height) {
      for (int64_t column = 0; column < columns; column += width)
        tasks.push_back({&job, row, std::min(height, rows - row), column, std::min(width, columns - column)});
    }
  };
  if (job.axis == Axis::kTensor) {
    cut(1, 1, job.rows * job.columns, values);
  } else if (job.axis == Axis::kRow) {
    cut(job.rows, std::clamp<int64_t>(values / job.columns, 1, BlockTable::kCapacity), job.columns,
        job.columns);
  } else {
    const int64_t height = std::max(values / job.columns, kLeastRowsOfColumns);
    const int64_t across = CeilDiv(workers.threads(), CeilDiv(job.rows, height));
    cut(job.rows, height, job.columns,
        std::min(RoundUp(CeilDiv(job.columns, across), kLeastColumns), RangeStages::kMostColumns));
  }
}

// What a task found: `count` of its job's ranges from `first` on, for its own values alone.
struct Found {
  int64_t first = 0;
  int64_t count = 0;
  bool finite = true;
  float low[RangeStages::kMostColumns];
  float high[RangeStages::kMostColumns];
};
static_assert(RangeStages::kMostColumns >= BlockTable::kCapacity);

void Find(const Kernels& kernels, const Task& task, Found& found) {
  const MeasureJob& job = *task.job;
  const RangeStages stages = kernels.select_ranges(job.dtype);
  const int64_t value_bytes = WorkingFloatBytes(job.dtype);
  const std::byte* input = job.input + (task.row * job.columns + task.column) * value_bytes;
  if (job.axis == Axis::kColumn) {
    found.first = task.column;
    found.count = task.columns;
    found.finite = stages.measure_columns(input, task.rows, task.columns, job.columns * value_bytes,
                                          found.low, found.high);
    return;
  }
  BlockTable table{};
  stages.measure({input, task.rows * task.columns, task.columns}, false, table);
  found.first = task.row;
  found.count = task.rows;
  found.finite = stages.read_ranges(table.low, table.high, task.rows, found.low, found.high);
}

// The order in which tasks are merged makes no difference.
void Merge(const Found& found, MeasureJob& job) {
  job.non_finite = job.non_finite || !found.finite;
  for (int64_t i = 0; i < found.count; ++i) {
    job.low[found.first + i] = std::min(job.low[found.first + i], found.low[i], IsBelow);
    job.high[found.first + i] = std::max(job.high[found.first + i], found.high[i], IsBelow);
  }
}

}  // namespace

void FindRanges(const Kernels& kernels, Workers& workers, std::span<MeasureJob* const> jobs) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<Task> tasks;
  int64_t bytes = 0;
  for (MeasureJob* job : jobs) {
    job->non_finite = false;
    std::fill_n(job->low, job->ranges(), kInfinity);
    std::fill_n(job->high, job->ranges(), -kInfinity);
    bytes += job->input_bytes();
    AddTasks(*job, workers, tasks);
  }
  std::mutex merging;
  workers.Run(tasks.size(), bytes, [&](size_t index) {
    Found found;
    Find(kernels, tasks[index], found);
    const std::lock_guard lock(merging);
    Merge(found, *tasks[index].job);
  });
}

}  // namespace quantd::cpu
