// Which GPUs there are, and whether the kernels can run on them.
#pragma once

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace quantd::cuda {

// DEVICE_UNAVAILABLE says why, if there is no such GPU or it is too old.
absl::StatusOr<DeviceInfo> DescribeDevice(int ordinal);

}  // namespace quantd::cuda
