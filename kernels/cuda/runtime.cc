#include "kernels/cuda/runtime.h"

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd::cuda {

absl::Status Check(cudaError_t result, std::string_view call) {
  if (result == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // The runtime remembers an error until it is read, and would blame a later call.
  return Error(Reason::kDeviceFailed, absl::StrFormat("%s failed: %s (%s)", call, cudaGetErrorString(result),
                                                      cudaGetErrorName(result)));
}

absl::StatusOr<DeviceMemory> AllocateDeviceMemory(int64_t bytes) {
  void* memory = nullptr;
  QUANTD_RETURN_IF_ERROR(Check(cudaMalloc(&memory, bytes), "cudaMalloc of " + FormatBytes(bytes)));
  return DeviceMemory(static_cast<std::byte*>(memory));
}

absl::StatusOr<PinnedMemory> AllocatePinnedMemory(int64_t bytes) {
  void* memory = nullptr;
  QUANTD_RETURN_IF_ERROR(Check(cudaMallocHost(&memory, bytes), "cudaMallocHost of " + FormatBytes(bytes)));
  return PinnedMemory(static_cast<std::byte*>(memory));
}

absl::StatusOr<Stream> CreateStream() {
  cudaStream_t stream = nullptr;
  QUANTD_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags"));
  return Stream(stream);
}

absl::StatusOr<Event> CreateBlockingEvent() {
  cudaEvent_t event = nullptr;
  QUANTD_RETURN_IF_ERROR(
      Check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
            "cudaEventCreateWithFlags"));
  return Event(event);
}

}  // namespace quantd::cuda
