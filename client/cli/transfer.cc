#include "client/cli/transfer.h"

#include <algorithm>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "client/cli/part_writer.h"
#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

constexpr int64_t kCopyBufferBytes = int64_t{1} << 20;

// Keeps the disk busy during the run, rather than leaving all to the final fsync.
class WritebackPacer {
 public:
  void Wrote(const File& file, int64_t bytes) {
    constexpr int64_t kIntervalBytes = int64_t{32} << 20;
    pending_bytes_ += bytes;
    if (pending_bytes_ < kIntervalBytes) return;
    pending_bytes_ = 0;
    file.StartWriteback();
  }

 private:
  int64_t pending_bytes_ = 0;
};

class FileSource final : public TensorSource {
 public:
  FileSource(std::span<const QuantizeTask> tasks, ProgressBar& progress)
      : tasks_(tasks), progress_(progress) {}

  absl::StatusOr<std::optional<v1::QuantizeHeader>> Next() override {
    if (next_ == tasks_.size()) return std::nullopt;
    task_ = &tasks_[next_++];
    v1::QuantizeHeader header;
    *header.mutable_tensor() = task_->tensor->spec;
    *header.mutable_scheme() = task_->plan->scheme();
    return header;
  }

  absl::StatusOr<ByteSpan> Read(int64_t offset, std::span<std::byte> scratch) override {
    QUANTD_TRY(task_->input->ReadAt(task_->tensor->offset + offset, scratch));
    progress_.Advance(std::ssize(scratch));
    return scratch;
  }

 private:
  std::span<const QuantizeTask> tasks_;
  ProgressBar& progress_;
  size_t next_ = 0;
  const QuantizeTask* task_ = nullptr;
};

class FileSink final : public ResultSink {
 public:
  explicit FileSink(std::span<const QuantizeTask> tasks) : tasks_(tasks) {}

  // The files were laid out from the plan, so a part of any other size would spill into its neighbours.
  absl::Status Begin(const v1::ResultHeader& header) override {
    task_ = &tasks_[next_++];
    if (header.parts().empty()) return absl::OkStatus();  // Refused; End gets the reason.
    const auto& planned = task_->plan->outputs();
    if (!std::ranges::equal(header.parts(), planned, IsPlannedPart)) {
      return BadReply("the result for tensor " + Quote(header.name()) + " differs from the plan");
    }
    if (std::ssize(writers_) < planned.size()) writers_.resize(planned.size());
    for (int part = 0; part < planned.size(); ++part) {
      writers_[part].Start(*task_->output, task_->output_offsets[part],
                           DataBytes(header.parts(part)).value_or(0));
    }
    return absl::OkStatus();
  }

  absl::Status Write(const Chunk& chunk) override {
    pacer_.Wrote(*task_->output, chunk.runs * chunk.run_bytes);
    return writers_[chunk.part].Write(chunk);
  }

  absl::Status End(const absl::Status& outcome) override {
    if (!outcome.ok()) return WithContext(task_->input->path().string(), outcome);
    for (PartWriter& writer : writers_) QUANTD_TRY(writer.Flush());
    return absl::OkStatus();
  }

 private:
  static bool IsPlannedPart(const v1::TensorSpec& part, const v1::PlannedOutput& planned) {
    return part.name() == planned.part() && part.dtype() == planned.tensor().dtype() &&
           std::ranges::equal(part.shape(), planned.tensor().shape());
  }

  std::span<const QuantizeTask> tasks_;
  size_t next_ = 0;
  const QuantizeTask* task_ = nullptr;
  std::vector<PartWriter> writers_;
  WritebackPacer pacer_;
};

// Being stopped is no error here: whoever stopped it has the cause.
absl::Status CopyAll(std::span<const CopyTask> tasks, const std::stop_token& stop, ProgressBar& progress) {
  std::vector<std::byte> buffer(kCopyBufferBytes);
  WritebackPacer pacer;
  for (const CopyTask& task : tasks) {
    for (int64_t done = 0; done < task.bytes; done += kCopyBufferBytes) {
      if (stop.stop_requested()) return absl::OkStatus();
      const std::span piece = std::span(buffer).first(std::min(kCopyBufferBytes, task.bytes - done));
      QUANTD_TRY(task.input->ReadAt(task.input_offset + done, piece));
      QUANTD_TRY(task.output->WriteAt(task.output_offset + done, piece));
      pacer.Wrote(*task.output, std::ssize(piece));
      progress.Advance(std::ssize(piece));
    }
  }
  return absl::OkStatus();
}

}  // namespace

int64_t InputBytes(const Tasks& tasks) {
  int64_t bytes = 0;
  for (const QuantizeTask& task : tasks.quantize) bytes += task.tensor->bytes;
  for (const CopyTask& task : tasks.copy) bytes += task.bytes;
  return bytes;
}

absl::Status RunTasks(const Tasks& tasks, const Client& client, ProgressBar& progress) {
  std::stop_source stop;
  absl::Status copied;
  std::jthread copier([&] {
    copied = CopyAll(tasks.copy, stop.get_token(), progress);
    if (!copied.ok()) stop.request_stop();
  });
  FileSource source(tasks.quantize, progress);
  FileSink sink(tasks.quantize);
  const absl::Status streamed = client.QuantizeStream(source, sink, stop.get_token());
  if (!streamed.ok()) stop.request_stop();
  copier.join();
  return copied.ok() ? streamed : copied;
}

}  // namespace quantd::client
