// The CUDA runtime's errors as statuses, and its resources with owners.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace quantd::cuda {

// OK, or DEVICE_FAILED naming `call`.
absl::Status Check(cudaError_t result, std::string_view call);

// A release has no one to report to. It fails only on a device that has failed, which the next call reports.
template <auto kRelease>
struct Releaser {
  void operator()(auto* resource) const { kRelease(resource); }
};

using DeviceMemory = std::unique_ptr<std::byte, Releaser<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;
using Stream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;

// All on the current device.
absl::StatusOr<DeviceMemory> AllocateDeviceMemory(int64_t bytes);
absl::StatusOr<PinnedMemory> AllocatePinnedMemory(int64_t bytes);
absl::StatusOr<Stream> CreateStream();
// A thread that waits for it sleeps, where by default it would spin.
absl::StatusOr<Event> CreateBlockingEvent();

}  // namespace quantd::cuda
