#include "kernels/cpu/find_ranges.h"

#include <algorithm>
#include <vector>

namespace quantd::cpu {
namespace {

// A stretch along the job's axis: of columns, of rows, or for a tensor of values.
struct Task {
  MeasureJob* job = nullptr;
  int64_t first = 0;
  int64_t count = 0;

  bool finite = true;
  float low = 0;  // For a tensor, where the tasks' ranges are merged afterwards.
  float high = 0;
};

void AddTasks(MeasureJob& job, int64_t task_bytes, std::vector<Task>& tasks) {
  const int64_t values = std::max<int64_t>(task_bytes / WorkingFloatBytes(job.dtype), 1);
  const int64_t length = job.axis == Axis::kTensor ? job.rows * job.columns : job.ranges();
  const int64_t step = job.axis == Axis::kTensor ? values
                       : job.axis == Axis::kRow
                           ? std::clamp<int64_t>(values / job.columns, 1, BlockTable::kCapacity)
                           : BlockTable::kCapacity;
  for (int64_t first = 0; first < length; first += step)
    tasks.push_back({&job, first, std::min(step, length - first)});
}

void RunTask(const Kernels& kernels, Task& task) {
  const MeasureJob& job = *task.job;
  const RangeStages stages = kernels.select_ranges(job.dtype);
  const int64_t value_bytes = WorkingFloatBytes(job.dtype);
  BlockTable table{};
  if (job.axis == Axis::kTensor) {
    stages.measure({job.input + task.first * value_bytes, task.count, task.count}, false, table);
    task.finite = stages.read_ranges(table, 1, &task.low, &task.high);
    return;
  }
  if (job.axis == Axis::kRow) {
    stages.measure(
        {job.input + task.first * job.columns * value_bytes, task.count * job.columns, job.columns}, false,
        table);
  } else {
    stages.measure_columns(job.input + task.first * value_bytes, job.rows, task.count,
                           job.columns * value_bytes, table);
  }
  task.finite = stages.read_ranges(table, task.count, job.low + task.first, job.high + task.first);
}

}  // namespace

void FindRanges(const Kernels& kernels, Workers& workers, std::span<MeasureJob* const> jobs) {
  std::vector<Task> tasks;
  int64_t bytes = 0;
  for (MeasureJob* job : jobs) {
    job->non_finite = false;
    bytes += job->input_bytes();
    AddTasks(*job, workers.task_bytes(), tasks);
  }
  workers.Run(tasks.size(), bytes, [&](size_t index) { RunTask(kernels, tasks[index]); });

  for (const Task& task : tasks) {
    MeasureJob& job = *task.job;
    job.non_finite = job.non_finite || !task.finite;
    if (job.axis != Axis::kTensor) continue;
    *job.low = task.first == 0 ? task.low : std::min(*job.low, task.low, IsBelow);
    *job.high = task.first == 0 ? task.high : std::max(*job.high, task.high, IsBelow);
  }
}

}  // namespace quantd::cpu
