#include "kernels/cuda/staging_stream.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "kernels/base/errors.h"
#include "kernels/cuda/launch.h"

namespace quantd::cuda {
namespace {

// Buffers stay grown up to this many times their usual size. A wide layer's row of tiles needs such growth on
// every call, and allocating stalls the whole device.
constexpr int64_t kKeptGrowth = 4;

// For a piece that Piece::RowsThatFit sized: the alignment of its arrays, and its faults.
constexpr int64_t kSlackBytes = 8 * Piece::kAlignment;

}  // namespace

absl::StatusOr<StagingStream> StagingStream::Create(int64_t staging_bytes) {
  absl::StatusOr<Stream> stream = CreateStream();
  if (!stream.ok()) return stream.status();
  absl::StatusOr<Event> done = CreateBlockingEvent();
  if (!done.ok()) return done.status();
  StagingStream created(*std::move(stream), *std::move(done), 2 * staging_bytes + kSlackBytes);
  QUANTD_RETURN_IF_ERROR(created.Reserve(created.usual_capacity_));
  return created;
}

int64_t StagingStream::LoadOf(const Piece& piece) {
  return std::max(piece.input_bytes(), piece.output_bytes()) + int64_t{sizeof(DeviceFaults)};
}

void StagingStream::Add(const Piece& piece) {
  pieces_.push_back(piece);
  load_ += LoadOf(piece);
  input_bytes_ += piece.input_bytes();
  output_bytes_ += piece.output_bytes();
}

absl::Status StagingStream::Submit() {
  if (pieces_.empty()) return absl::OkStatus();
  const int64_t end = outputs_offset() + output_bytes_;
  QUANTD_RETURN_IF_ERROR(Reserve(end));

  std::byte* staged = pinned_.get();
  for (const Piece& piece : pieces_) {
    piece.StageInput(staged);
    staged += piece.input_bytes();
  }
  std::uninitialized_value_construct_n(reinterpret_cast<DeviceFaults*>(staged), pieces_.size());
  QUANTD_RETURN_IF_ERROR(Check(
      cudaMemcpyAsync(device_.get(), pinned_.get(), outputs_offset(), cudaMemcpyHostToDevice, stream_.get()),
      "cudaMemcpyAsync to the device"));

  const std::byte* input = device_.get();
  auto* faults = reinterpret_cast<DeviceFaults*>(device_.get() + input_bytes_);
  std::byte* output = device_.get() + outputs_offset();
  for (const Piece& piece : pieces_) {
    QUANTD_RETURN_IF_ERROR(LaunchQuantize(piece.OnDevice(input, output, faults++), stream_.get()));
    input += piece.input_bytes();
    output += piece.output_bytes();
  }

  QUANTD_RETURN_IF_ERROR(Check(cudaMemcpyAsync(pinned_.get() + input_bytes_, device_.get() + input_bytes_,
                                               end - input_bytes_, cudaMemcpyDeviceToHost, stream_.get()),
                               "cudaMemcpyAsync from the device"));
  return Check(cudaEventRecord(done_.get(), stream_.get()), "cudaEventRecord");
}

absl::Status StagingStream::Collect() {
  if (pieces_.empty()) return absl::OkStatus();
  QUANTD_RETURN_IF_ERROR(Check(cudaEventSynchronize(done_.get()), "cudaEventSynchronize"));
  const auto* faults = reinterpret_cast<const DeviceFaults*>(pinned_.get() + input_bytes_);
  const std::byte* output = pinned_.get() + outputs_offset();
  for (const Piece& piece : pieces_) {
    piece.DeliverOutput(output, *faults++);
    output += piece.output_bytes();
  }
  ForgetBatch();
  return absl::OkStatus();
}

void StagingStream::Abandon() {
  // The event may not have been recorded. If this fails too, the device has stopped and runs nothing.
  if (!pieces_.empty()) Check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize").IgnoreError();
  ForgetBatch();
}

void StagingStream::ReleaseHugeBuffers() {
  if (capacity_ > kKeptGrowth * usual_capacity_) ReleaseBuffers();
}

absl::Status StagingStream::Reserve(int64_t bytes) {
  if (bytes <= capacity_) return absl::OkStatus();
  // The old buffers go first, to make room. If the new ones cannot be had, the next batch tries again.
  ReleaseBuffers();
  const int64_t capacity = CeilDiv(bytes, usual_capacity_) * usual_capacity_;
  absl::StatusOr<DeviceMemory> device = AllocateDeviceMemory(capacity);
  if (!device.ok()) return device.status();
  absl::StatusOr<PinnedMemory> pinned = AllocatePinnedMemory(capacity);
  if (!pinned.ok()) return pinned.status();
  device_ = *std::move(device);
  pinned_ = *std::move(pinned);
  capacity_ = capacity;
  return absl::OkStatus();
}

void StagingStream::ReleaseBuffers() {
  pinned_.reset();
  device_.reset();
  capacity_ = 0;
}

void StagingStream::ForgetBatch() {
  pieces_.clear();
  load_ = 0;
  input_bytes_ = 0;
  output_bytes_ = 0;
}

int64_t StagingStream::outputs_offset() const {
  const auto fault_bytes = static_cast<int64_t>(pieces_.size() * sizeof(DeviceFaults));
  return input_bytes_ + CeilDiv(fault_bytes, Piece::kAlignment) * Piece::kAlignment;
}

}  // namespace quantd::cuda
