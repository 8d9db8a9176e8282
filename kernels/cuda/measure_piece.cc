#include "kernels/cuda/measure_piece.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/staged_ranges.h"

namespace quantd::cuda {

Regions<int64_t> MeasurePiece::bytes() const {
  return {.input = Aligned(rows_ * row_bytes()), .tally = StagedRanges::Bytes(ranges())};
}

void MeasurePiece::Stage(const Regions<std::byte*>& host) const {
  std::memcpy(host.input, job_->input + first_row_ * row_bytes(), rows_ * row_bytes());
  StagedRanges(host.tally, ranges()).Reset();
}

absl::Status MeasurePiece::Launch(const Regions<std::byte*>& device, cudaStream_t stream) const {
  // The tensor's range is that of one long row.
  const int64_t rows = job_->axis == Axis::kTensor ? 1 : rows_;
  const int64_t columns = rows_ / rows * job_->columns;
  const StagedRanges found(device.tally, ranges());
  const RangeSearch search{job_->dtype,  rows,      columns,    columns,
                           device.input, found.low, found.high, found.tally};
  return job_->axis == Axis::kColumn ? LaunchColumnRanges(search, stream)
                                     : LaunchGroupRanges(search, columns, stream);
}

void MeasurePiece::Deliver(const Regions<std::byte*>& host) const {
  const StagedRanges found(host.tally, ranges());
  job_->non_finite |= found.tally->non_finite != 0;
  if (job_->axis == Axis::kRow || first_row_ == 0) {
    std::copy_n(found.low, found.count, job_->low + first_row_);
    std::copy_n(found.high, found.count, job_->high + first_row_);
    return;
  }
  for (int64_t i = 0; i < found.count; ++i) {
    job_->low[i] = std::min(job_->low[i], found.low[i], IsBelow);
    job_->high[i] = std::max(job_->high[i], found.high[i], IsBelow);
  }
}

}  // namespace quantd::cuda
