// Chooses the kernel for a matrix, and the size of its launch.
#pragma once

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "kernels/cuda/device_matrix.h"
#include "kernels/format/layout.h"

namespace quantd::cuda {

// Loads the kernels onto the current device and grants them their shared memory. Needed before a launch.
absl::Status PrepareKernels();

// Whether a kernel takes the layout's blocks. It does for every preset.
bool HasKernelFor(const Layout& layout);

// The matrix must have rows, and come from a layout that has a kernel.
absl::Status LaunchQuantize(const DeviceMatrix& matrix, cudaStream_t stream);

}  // namespace quantd::cuda
