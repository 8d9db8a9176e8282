#include "kernels/cuda/dequantize_piece.h"

#include <memory>

#include "kernels/base/errors.h"
#include "kernels/cuda/launch.h"

namespace quantd::cuda {

Regions<int64_t> DequantizePiece::bytes() const {
  return {parts_.bytes(), Aligned(sizeof(Tally)), Aligned(rows_ * pitch_bytes()), parts_.scratch_bytes()};
}

void DequantizePiece::Stage(const Regions<std::byte*>& host) const {
  parts_.CopyFrom(job_->parts, host.input);
  std::construct_at(reinterpret_cast<Tally*>(host.tally));
}

absl::Status DequantizePiece::Launch(const Regions<std::byte*>& device, cudaStream_t stream) const {
  if (parts_.has_planes())
    QUANTD_RETURN_IF_ERROR(LaunchTranspose(parts_.FromPlanes(device.input, device.scratch), stream));
  DeviceMatrix matrix = parts_.OnDevice(device.input, device.scratch);
  matrix.global_scale = ReadGlobalScale(job_->layout, job_->parts);
  matrix.values = device.output;
  matrix.tally = reinterpret_cast<Tally*>(device.tally);
  return LaunchDequantize(matrix, job_->output_dtype, stream);
}

void DequantizePiece::Deliver(const Regions<std::byte*>& host) const {
  job_->unsound |= reinterpret_cast<const Tally*>(host.tally)->non_finite != 0;
  const int64_t row_bytes = job_->layout.columns() * WorkingFloatBytes(job_->output_dtype);
  CopyLines({job_->output + first_row_ * row_bytes, row_bytes}, {host.output, pitch_bytes()}, rows_,
            row_bytes);
}

}  // namespace quantd::cuda
