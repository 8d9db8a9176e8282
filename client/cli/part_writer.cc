#include "client/cli/part_writer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "client/cpp/status_macros.h"

namespace quantd::client {
namespace {

// From this size on, a system call costs less than the copy into the buffer.
constexpr int64_t kDirectWriteBytes = int64_t{64} << 10;

}  // namespace

void PartWriter::Start(const File& file, int64_t offset, int64_t bytes) {
  file_ = &file;
  part_offset_ = offset;
  part_bytes_ = bytes;
  filled_ = 0;
}

bool PartWriter::Continues(const Chunk& chunk) const {
  return filled_ > 0 && chunk.runs == lanes_ && (lanes_ == 1 || chunk.stride_bytes == stride_) &&
         chunk.offset_bytes == first_offset_ + filled_ && filled_ + chunk.run_bytes <= lane_bytes_;
}

void PartWriter::OpenLanes(const Chunk& chunk) {
  lanes_ = chunk.runs;
  first_offset_ = chunk.offset_bytes;
  stride_ = chunk.stride_bytes;
  const int64_t most_needed = lanes_ == 1 ? part_bytes_ - first_offset_ : stride_;
  lane_bytes_ = std::max(std::min(buffer_bytes_ / lanes_, most_needed), chunk.run_bytes);
  if (std::ssize(buffer_) < lanes_ * lane_bytes_) buffer_.resize(lanes_ * lane_bytes_);
}

absl::Status PartWriter::Write(const Chunk& chunk) {
  if (chunk.runs == 1 && chunk.run_bytes >= kDirectWriteBytes) {
    return file_->WriteAt(part_offset_ + chunk.offset_bytes, chunk.pieces);
  }
  if (!Continues(chunk)) {
    QUANTD_TRY(Flush());
    OpenLanes(chunk);
  }
  chunk.CopyRuns(buffer_.data() + filled_, lane_bytes_);
  filled_ += chunk.run_bytes;
  return absl::OkStatus();
}

absl::Status PartWriter::Flush() {
  const int64_t filled = std::exchange(filled_, 0);
  if (filled == 0) return absl::OkStatus();
  const ByteSpan buffer = buffer_;
  const int64_t offset = part_offset_ + first_offset_;
  if (filled == stride_ && filled == lane_bytes_)
    return file_->WriteAt(offset, buffer.first(lanes_ * filled));
  for (int64_t lane = 0; lane < lanes_; ++lane) {
    QUANTD_TRY(file_->WriteAt(offset + (lane * stride_), buffer.subspan(lane * lane_bytes_, filled)));
  }
  return absl::OkStatus();
}

}  // namespace quantd::client
