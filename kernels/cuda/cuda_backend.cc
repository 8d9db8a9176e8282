// Cuts a call's jobs into batches and deals them to the streams in turn. While the calling thread copies one
// batch in or out, the device uploads, quantizes and downloads the others.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/backend.h"
#include "kernels/base/errors.h"
#include "kernels/cuda/devices.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/piece.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/staging_stream.h"

namespace quantd {
namespace cuda {
namespace {

// Keeps a batch's copies long beside the fixed cost of the calls that queue them.
constexpr int64_t kLeastBatchBytes = 256 << 10;

class CudaBackend final : public Backend {
 public:
  CudaBackend(const CudaOptions& options, DeviceInfo info) : options_(options), info_(std::move(info)) {}

  // The streams are released after this, and need their device to be current.
  ~CudaBackend() override { MakeCurrent().IgnoreError(); }

  absl::Status Start() {
    QUANTD_RETURN_IF_ERROR(MakeCurrent());
    QUANTD_RETURN_IF_ERROR(PrepareKernels());
    for (int i = 0; i < options_.streams; ++i) {
      absl::StatusOr<StagingStream> stream = StagingStream::Create(options_.staging_bytes);
      if (!stream.ok()) return stream.status();
      streams_.push_back(*std::move(stream));
    }
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::Status Quantize(std::span<QuantizeJob* const> jobs) override {
    const absl::Status status = Run(jobs);
    for (StagingStream& stream : streams_) {
      if (!status.ok()) stream.Abandon();
      stream.ReleaseHugeBuffers();
    }
    return status.ok() ? status : WithContext(info_.id, status);
  }

 private:
  absl::Status MakeCurrent() const { return Check(cudaSetDevice(options_.ordinal), "cudaSetDevice"); }

  // A small call gets small batches, so that it still has enough of them to overlap.
  int64_t BatchBytes(std::span<QuantizeJob* const> jobs) const {
    int64_t bytes = 0;
    for (const QuantizeJob* job : jobs) bytes += job->layout.input_bytes();
    const int64_t share = CeilDiv(bytes, 2 * std::ssize(streams_));
    return std::min(std::max(share, kLeastBatchBytes), options_.staging_bytes);
  }

  absl::Status Run(std::span<QuantizeJob* const> jobs) {
    QUANTD_RETURN_IF_ERROR(MakeCurrent());
    const int64_t batch_bytes = BatchBytes(jobs);
    filling_ = 0;
    for (QuantizeJob* job : jobs) QUANTD_RETURN_IF_ERROR(Enqueue(*job, batch_bytes));
    // The first turn submits the last batch, and a full round collects every stream, oldest first.
    for (size_t turn = 0; turn < streams_.size(); ++turn) QUANTD_RETURN_IF_ERROR(SubmitAndTurn());
    return absl::OkStatus();
  }

  absl::Status Enqueue(QuantizeJob& job, int64_t batch_bytes) {
    const Layout& layout = job.layout;
    if (!HasKernelFor(layout)) {
      return Error(Reason::kUnknownScheme,
                   absl::StrFormat("no kernel takes blocks of %d x %d in rows of %d", layout.block_rows(),
                                   layout.block_columns(), layout.columns()));
    }
    job.faults = {};
    const int64_t piece_rows = Piece::RowsThatFit(layout, batch_bytes);
    for (int64_t row = 0; row < layout.rows(); row += piece_rows) {
      const Piece piece(job, row, std::min(piece_rows, layout.rows() - row));
      const int64_t load = streams_[filling_].load();
      if (load > 0 && load + StagingStream::LoadOf(piece) > batch_bytes)
        QUANTD_RETURN_IF_ERROR(SubmitAndTurn());
      streams_[filling_].Add(piece);
    }
    return absl::OkStatus();
  }

  // Sends off the batch that was being filled, and frees the next stream for another.
  absl::Status SubmitAndTurn() {
    QUANTD_RETURN_IF_ERROR(streams_[filling_].Submit());
    filling_ = (filling_ + 1) % streams_.size();
    return streams_[filling_].Collect();
  }

  CudaOptions options_;
  DeviceInfo info_;
  std::vector<StagingStream> streams_;
  size_t filling_ = 0;
};

}  // namespace
}  // namespace cuda

absl::StatusOr<std::unique_ptr<Backend>> CreateCudaBackend(const CudaOptions& options) {
  if (options.streams < 1 || options.staging_bytes < 1 || options.staging_bytes > kMaxTensorBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a CUDA backend cannot have %d streams of %d staging bytes; it needs at least 1 "
                        "stream, and 1 to 2^56 bytes",
                        options.streams, options.staging_bytes));
  }
  absl::StatusOr<DeviceInfo> info = cuda::DescribeDevice(options.ordinal);
  if (!info.ok()) return info.status();
  auto backend = std::make_unique<cuda::CudaBackend>(options, *std::move(info));
  if (const absl::Status status = backend->Start(); !status.ok())
    return WithContext(backend->info().id, status);
  return backend;
}

}  // namespace quantd
