// Stands in for the CUDA backend in a build without nvcc, so that callers need no #ifdef.
#include "kernels/backend.h"
#include "kernels/base/errors.h"

namespace quantd {

bool BuiltWithCuda() { return false; }

absl::StatusOr<int> CountCudaDevices() {
  return Error(Reason::kDeviceUnavailable,
               "this build has no CUDA backend; build with nvcc on the PATH to get one");
}

absl::StatusOr<std::unique_ptr<Backend>> CreateCudaBackend(const CudaOptions& /*options*/) {
  return CountCudaDevices().status();
}

}  // namespace quantd
