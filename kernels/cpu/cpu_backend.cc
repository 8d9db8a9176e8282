// Chooses the instruction set, and spreads a call's rows over threads.
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/backend.h"
#include "kernels/base/errors.h"
#include "kernels/cpu/quantize_rows.h"

namespace quantd {
namespace {

// Waking threads for fewer tasks than this costs more processor time than it saves waiting.
constexpr int64_t kLeastTasksToShare = 8;

struct InstructionSet {
  std::string name;
  cpu::StageSelector select;
};

std::vector<InstructionSet> RunnableInstructionSets() {
  std::vector<InstructionSet> sets;
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C too, which older compilers cannot ask about.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      sets.push_back({"avx512", cpu::avx512::SelectStages});
    }
    sets.push_back({"avx2", cpu::avx2::SelectStages});
  }
#endif
  sets.push_back({"baseline", cpu::baseline::SelectStages});
  return sets;
}

struct Task {
  QuantizeJob* job = nullptr;
  int64_t first_row = 0;
  int64_t end_row = 0;
  ValueFaults faults;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const InstructionSet& set, int threads, int64_t task_bytes)
      : info_{.id = "cpu",
              .description = absl::StrFormat("%s, %d thread%s", set.name, threads, threads == 1 ? "" : "s")},
        select_(set.select),
        task_bytes_(task_bytes),
        arena_(threads) {}

  const DeviceInfo& info() const override { return info_; }

  absl::Status Quantize(std::span<QuantizeJob* const> jobs) override {
    std::vector<Task> tasks;
    int64_t input_bytes = 0;
    for (QuantizeJob* job : jobs) {
      job->faults = {};
      input_bytes += job->layout.input_bytes();
      const int64_t rows = job->layout.rows();
      const int64_t rows_per_task = job->layout.RowsPerSlab(task_bytes_);
      for (int64_t row = 0; row < rows; row += rows_per_task) {
        tasks.push_back({job, row, std::min(row + rows_per_task, rows)});
      }
    }

    const auto run = [&](size_t index) {
      Task& task = tasks[index];
      task.faults = cpu::QuantizeRows(select_, *task.job, task.first_row, task.end_row);
    };
    if (arena_.max_concurrency() > 1 && input_bytes >= kLeastTasksToShare * task_bytes_) {
      arena_.execute([&] { tbb::parallel_for(size_t{0}, tasks.size(), run); });
    } else {
      for (size_t index = 0; index < tasks.size(); ++index) run(index);
    }

    for (const Task& task : tasks) task.job->faults.Merge(task.faults);
    return absl::OkStatus();
  }

 private:
  const DeviceInfo info_;
  const cpu::StageSelector select_;
  const int64_t task_bytes_;
  tbb::task_arena arena_;
};

}  // namespace

std::vector<std::string> SupportedInstructionSets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : RunnableInstructionSets()) names.push_back(set.name);
  return names;
}

absl::StatusOr<std::unique_ptr<Backend>> CreateCpuBackend(const CpuOptions& options) {
  const std::vector<InstructionSet> sets = RunnableInstructionSets();
  const auto set = options.instruction_set.empty()
                       ? sets.begin()
                       : std::ranges::find(sets, options.instruction_set, &InstructionSet::name);
  if (set == sets.end()) {
    return Error(Reason::kDeviceUnavailable,
                 absl::StrFormat("this processor does not run %s, only %s", Quote(options.instruction_set),
                                 absl::StrJoin(SupportedInstructionSets(), ", ")));
  }
  const int cores = tbb::info::default_concurrency();
  return std::make_unique<CpuBackend>(*set, options.threads > 0 ? std::min(options.threads, cores) : cores,
                                      options.task_bytes);
}

}  // namespace quantd
