// Some rows of a job, and the copies between the job's layout and the one that kernels use.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/backend.h"
#include "kernels/cuda/device_matrix.h"

namespace quantd::cuda {

// Whole rows of blocks, which a kernel quantizes as a matrix of their own.
class Piece {
 public:
  // A staged array starts at a multiple of this, a cache line of the device.
  static constexpr int64_t kAlignment = 128;

  Piece(QuantizeJob& job, int64_t first_row, int64_t rows) : job_(&job), first_row_(first_row), rows_(rows) {}

  // Staged sizes, each a multiple of kAlignment. The output is the codes, then the scale records.
  int64_t input_bytes() const;
  int64_t output_bytes() const;

  // The most rows, in whole blocks, whose staged input and output each take about `bytes`; but at least one
  // block's.
  static int64_t RowsThatFit(const Layout& layout, int64_t bytes);

  // The piece as a kernel takes it, at these device addresses.
  DeviceMatrix OnDevice(const std::byte* input, std::byte* output, DeviceFaults* faults) const;

  // From the job's input, and to the job's parts and faults.
  void StageInput(std::byte* input) const;
  void DeliverOutput(const std::byte* output, const DeviceFaults& faults) const;

 private:
  const Layout& layout() const { return job_->layout; }
  int64_t runs() const;
  int64_t code_bytes() const;
  void DeliverScales(const std::byte* records) const;

  QuantizeJob* job_;
  int64_t first_row_;
  int64_t rows_;
};

}  // namespace quantd::cuda
