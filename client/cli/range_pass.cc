#include "client/cli/range_pass.h"

#include <vector>

#include "client/cpp/in_memory.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

struct MeasureTask {
  const QuantizeTask* task;
  v1::Axis axis;
};

class RangeSource final : public MeasureSource {
 public:
  RangeSource(std::span<const MeasureTask> tasks, ProgressBar& progress)
      : tasks_(tasks), progress_(progress) {}

  absl::StatusOr<std::optional<v1::MeasureHeader>> Next() override {
    if (next_ == tasks_.size()) return std::nullopt;
    v1::MeasureHeader header;
    header.set_axis(tasks_[next_].axis);
    task_ = tasks_[next_++].task;
    *header.mutable_tensor() = task_->tensor->spec;
    return header;
  }

  absl::StatusOr<ByteSpan> Read(int64_t offset, std::span<std::byte> scratch) override {
    QUANTD_TRY(task_->input->ReadAt(task_->tensor->offset + offset, scratch));
    progress_.Advance(std::ssize(scratch) / 2);
    return scratch;
  }

 private:
  std::span<const MeasureTask> tasks_;
  ProgressBar& progress_;
  size_t next_ = 0;
  const QuantizeTask* task_ = nullptr;
};

class RangeSink final : public ResultSink {
 public:
  RangeSink(std::span<const MeasureTask> tasks, Ranges& ranges) : tasks_(tasks), ranges_(ranges) {}

  absl::Status Begin(const v1::ResultHeader& header) override {
    task_ = tasks_[next_++].task;
    result_ = MemorySink(task_->tensor->bytes);
    return result_.Begin(header);
  }

  absl::Status Write(const Chunk& chunk) override { return result_.Write(chunk); }

  absl::Status End(const absl::Status& outcome) override {
    if (!outcome.ok()) return WithContext(task_->input->path().string(), outcome);
    QUANTD_ASSIGN(Measurement measured, result_.TakeMeasurement());
    ranges_[task_] = std::move(measured.range);
    return absl::OkStatus();
  }

 private:
  std::span<const MeasureTask> tasks_;
  Ranges& ranges_;
  size_t next_ = 0;
  const QuantizeTask* task_ = nullptr;
  MemorySink result_{0};
};

}  // namespace

size_t TasksWhoseRangesFit(std::span<const QuantizeTask> tasks) {
  constexpr int64_t kMostColumns = int64_t{2} << 20;
  size_t count = 0;
  for (int64_t columns = 0; count < tasks.size() && columns < kMostColumns; ++count) {
    const auto& shape = tasks[count].tensor->spec.shape();
    columns += shape.empty() ? 0 : shape[shape.size() - 1];
  }
  return count;
}

absl::StatusOr<Ranges> MeasureRanges(std::span<const QuantizeTask> tasks, const Client& client,
                                     ProgressBar& progress, std::stop_token stop) {
  std::map<std::string, v1::Axis> axes_by_preset;
  std::vector<MeasureTask> needed;
  for (const QuantizeTask& task : tasks) {
    const auto [known, is_new] = axes_by_preset.try_emplace(task.plan->scheme().preset());
    if (is_new) {
      QUANTD_ASSIGN(const v1::GetLayoutResponse layout,
                    client.GetLayout(task.tensor->spec, task.plan->scheme()));
      known->second = layout.range_axis();
    }
    if (known->second != v1::AXIS_UNSPECIFIED) needed.push_back({&task, known->second});
  }
  Ranges ranges;
  if (needed.empty()) return ranges;
  RangeSource source(needed, progress);
  RangeSink sink(needed, ranges);
  QUANTD_TRY(client.MeasureStream(source, sink, std::move(stop)));
  return ranges;
}

}  // namespace quantd::client
