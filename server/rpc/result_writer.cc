#include "server/rpc/result_writer.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>

#include "proto/wire.h"

namespace quantd::rpc {
namespace {

// Enough slabs to keep several devices and CUDA streams busy.
constexpr int64_t kMaxWindowBytes = int64_t{16} << 20;
// Counted for every step, so that a flood of empty tensors is held back too.
constexpr int64_t kStepBytes = 4096;
constexpr int64_t kMaxChunkBytes = int64_t{1} << 20;

constexpr std::array kChunkDataPath = {static_cast<int>(v1::QuantizeStreamResponse::kChunkFieldNumber),
                                       static_cast<int>(v1::ResultChunk::kDataFieldNumber)};

grpc::Slice Lend(const std::shared_ptr<Buffer>& owner, std::byte* data, int64_t size) {
  return {data, static_cast<size_t>(size),
          [](void* held) { delete static_cast<std::shared_ptr<Buffer>*>(held); },
          new std::shared_ptr<Buffer>(owner)};
}

}  // namespace

ResultWriter::ResultWriter(const Call& call, const FrameStream& stream)
    : call_(call),
      stream_(stream),
      window_bytes_(std::min(kMaxWindowBytes, call.server.budget.capacity_bytes() / 4)),
      thread_([this] { Run(); }) {}

ResultWriter::~ResultWriter() { Finish(); }

bool ResultWriter::Finish() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  has_work_.notify_one();
  if (thread_.joinable()) thread_.join();
  return !broken_;
}

void ResultWriter::Begin(std::shared_ptr<StreamedTensor> tensor) {
  const int64_t bytes = std::ssize(tensor->name);
  Enqueue(std::move(tensor), bytes);
}

void ResultWriter::Add(std::unique_ptr<Slab> submitted) {
  const int64_t bytes = submitted->job.layout.input_bytes() + submitted->job.layout.output_bytes();
  Enqueue(std::move(submitted), bytes);
}

void ResultWriter::End(absl::Status input_status) { Enqueue(std::move(input_status), 0); }

void ResultWriter::Enqueue(Step step, int64_t bytes) {
  std::unique_lock lock(mutex_);
  queue_.push_back({std::move(step), kStepBytes + bytes});
  unsent_bytes_ += kStepBytes + bytes;
  lock.unlock();
  has_work_.notify_one();
  lock.lock();
  has_room_.wait(lock, [this] { return unsent_bytes_ <= window_bytes_; });
}

void ResultWriter::Run() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Queued& next = queue_.front();  // Appending to a deque moves none of its elements.
    lock.unlock();
    std::visit([this](auto& step) { Send(std::move(step)); }, next.step);
    lock.lock();
    unsent_bytes_ -= next.bytes;
    queue_.pop_front();
    has_room_.notify_one();
  }
}

void ResultWriter::Send(std::shared_ptr<StreamedTensor> tensor) {
  tensor_ = std::move(tensor);
  value_status_ = absl::OkStatus();
  crc_ = 0;

  v1::QuantizeStreamResponse frame;
  v1::ResultHeader& header = *frame.mutable_header();
  header.set_name(EchoedName(tensor_->name));
  if (tensor_->accepted.ok()) {
    header.set_preset(std::string(tensor_->accepted->preset));
    for (const Part& part : tensor_->accepted->layout.parts()) {
      *header.add_parts() = ToProto(part.name, part.dtype, part.shape);
    }
  }
  Write(wire::Encode(frame));
}

void ResultWriter::Send(std::unique_ptr<Slab> slab) {
  const absl::Status device_status = slab->done.get();
  if (tensor_->settled) return;
  const QuantizeJob& job = slab->job;
  if (!device_status.ok() || job.faults.non_finite) {
    value_status_ = device_status.ok() ? ExplainFaults(job.faults, job.layout, job.input, {slab->first_row})
                                       : device_status;
    tensor_->settled = true;
    return;
  }
  // After an overflow the later slabs still run, since a NaN in one of them is the error to report.
  value_status_.Update(ExplainFaults(job.faults, job.layout, job.input, {slab->first_row}));
  if (!value_status_.ok()) return;

  slab->input.reset();
  for (size_t index = 0; index < job.layout.parts().size(); ++index) SendPart(*slab, index);
}

void ResultWriter::SendPart(const Slab& slab, size_t index) {
  const Part& whole = tensor_->accepted->layout.parts()[index];
  const Part& part = slab.job.layout.parts()[index];
  // The slab has one run in each plane of the whole part. A chunk is several whole runs, or a piece of one.
  const int64_t run = part.plane_bytes;
  for (int64_t sent = 0; sent < part.bytes();) {
    const int64_t runs = std::min(part.planes - sent / run, kMaxChunkBytes / run);
    const int64_t size = runs > 1 ? runs * run : std::min(run - sent % run, kMaxChunkBytes);
    v1::QuantizeStreamResponse frame;
    v1::ResultChunk& chunk = *frame.mutable_chunk();
    chunk.set_part(static_cast<int32_t>(index));
    chunk.set_offset_bytes(sent / run * whole.plane_bytes + whole.OffsetOfRow(slab.first_row) + sent % run);
    if (runs > 1 && run < whole.plane_bytes) {
      chunk.set_run_bytes(run);
      chunk.set_stride_bytes(whole.plane_bytes);
    }
    std::byte* data = slab.job.parts[index] + sent;
    crc_ = libdeflate_crc32(crc_, data, size);
    Write(wire::EncodeWithPayload(frame, kChunkDataPath, Lend(slab.output, data, size)));
    sent += size;
  }
}

void ResultWriter::Send(const absl::Status& input_status) {
  v1::QuantizeStreamResponse frame;
  v1::ResultTrailer& trailer = *frame.mutable_trailer();
  const absl::Status& outcome = input_status.ok() ? value_status_ : input_status;
  *trailer.mutable_status() = ToProto(ForTensor(tensor_->name, outcome));
  trailer.set_crc32(crc_);
  Write(wire::Encode(frame));
  // A tensor that a broken call cut short was not refused.
  if (!broken_) call_.FinishTensor(tensor_->name, outcome).IgnoreError();
}

void ResultWriter::Write(const grpc::ByteBuffer& frame) { broken_ = broken_ || !stream_.write(frame); }

}  // namespace quantd::rpc
