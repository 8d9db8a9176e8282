#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/piece.h"
#include "kernels/jobs.h"

namespace quantd::cuda {

// Rows of a MeasureJob. They are staged without padding.
class MeasurePiece final : public Piece {
 public:
  MeasurePiece(MeasureJob& job, int64_t first_row, int64_t rows)
      : job_(&job), first_row_(first_row), rows_(rows) {}

  Regions<int64_t> bytes() const override;
  void Stage(const Regions<std::byte*>& host) const override;
  absl::Status Launch(const Regions<std::byte*>& device, cudaStream_t stream) const override;
  void Deliver(const Regions<std::byte*>& host) const override;

 private:
  int64_t ranges() const { return job_->axis == Axis::kRow ? rows_ : job_->ranges(); }
  int64_t row_bytes() const { return job_->columns * WorkingFloatBytes(job_->dtype); }

  MeasureJob* job_;
  int64_t first_row_;
  int64_t rows_;
};

}  // namespace quantd::cuda
