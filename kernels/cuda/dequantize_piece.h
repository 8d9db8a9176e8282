#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/piece.h"
#include "kernels/cuda/staged_parts.h"
#include "kernels/jobs.h"

namespace quantd::cuda {

// Rows of a DequantizeJob from a multiple of row_multiple().
class DequantizePiece final : public Piece {
 public:
  DequantizePiece(DequantizeJob& job, int64_t first_row, int64_t rows)
      : job_(&job), first_row_(first_row), rows_(rows), parts_(job.layout, first_row, rows, pitch()) {}

  Regions<int64_t> bytes() const override;
  void Stage(const Regions<std::byte*>& host) const override;
  absl::Status Launch(const Regions<std::byte*>& device, cudaStream_t stream) const override;
  void Deliver(const Regions<std::byte*>& host) const override;

 private:
  int64_t pitch() const { return RoundUp(job_->layout.columns(), kRunValues); }
  int64_t pitch_bytes() const { return pitch() * WorkingFloatBytes(job_->output_dtype); }

  DequantizeJob* job_;
  int64_t first_row_;
  int64_t rows_;
  StagedParts parts_;
};

}  // namespace quantd::cuda
