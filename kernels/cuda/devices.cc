#include "kernels/cuda/devices.h"

#include <string>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/cuda/runtime.h"

namespace quantd {
namespace {

constexpr int kLeastMajorCapability = 8;

std::string FormatCudaVersion(int version) {
  return absl::StrFormat("%d.%d", version / 1000, version % 1000 / 10);
}

std::string ExplainNoDevices(cudaError_t result) {
  if (result == cudaSuccess || result == cudaErrorNoDevice) {
    return "the NVIDIA driver sees no GPU; if there is one, check CUDA_VISIBLE_DEVICES and the container's "
           "devices";
  }
  if (result != cudaErrorInsufficientDriver) {
    return std::string(cuda::Check(result, "cudaGetDeviceCount").message());
  }
  // The runtime gives the same error for an old driver as for none.
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  return absl::StrFormat("the NVIDIA driver is too old: it supports CUDA %s, and this build uses CUDA %s",
                         FormatCudaVersion(driver), FormatCudaVersion(CUDART_VERSION));
}

}  // namespace

bool BuiltWithCuda() { return true; }

absl::StatusOr<int> CountCudaDevices() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) return count;
  return Error(Reason::kDeviceUnavailable, ExplainNoDevices(result));
}

absl::StatusOr<DeviceInfo> cuda::DescribeDevice(int ordinal) {
  const std::string id = absl::StrFormat("cuda:%d", ordinal);
  const absl::StatusOr<int> count = CountCudaDevices();
  if (!count.ok()) return count.status();
  if (ordinal < 0 || ordinal >= *count) {
    const std::string present = *count == 1 ? "the only GPU is cuda:0"
                                            : absl::StrFormat("the GPUs are cuda:0 to cuda:%d", *count - 1);
    return Error(Reason::kDeviceUnavailable, absl::StrFormat("there is no %s; %s", id, present));
  }

  cudaDeviceProp properties{};
  if (const absl::Status status =
          Check(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
      !status.ok()) {
    return WithContext(id, status);
  }
  const char* name = properties.name;
  if (properties.major < kLeastMajorCapability) {
    return Error(Reason::kDeviceUnavailable,
                 absl::StrFormat("%s (%s) has compute capability %d.%d; it must be %d.0 or later", id, name,
                                 properties.major, properties.minor, kLeastMajorCapability));
  }
  return DeviceInfo{
      .id = id,
      .kind = DeviceKind::kCuda,
      .description =
          absl::StrFormat("%s, compute capability %d.%d", name, properties.major, properties.minor),
      .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
  };
}

}  // namespace quantd
