#include "tests/kernels/cuda/gpu_test.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd::test {

absl::StatusOr<std::unique_ptr<Backend>> CreateTestBackend(const CudaOptions& options) {
  absl::StatusOr<std::unique_ptr<Backend>> backend = CreateCudaBackend(options);
  const char* launcher = std::getenv("QUANTD_GPU_LAUNCHER");
  if (launcher != nullptr && *launcher != '\0' && ReasonName(backend.status()) == "DEVICE_UNAVAILABLE") {
    return absl::FailedPreconditionError(
        absl::StrCat("QUANTD_GPU_LAUNCHER is set, but ", backend.status().message()));
  }
  return backend;
}

void GpuTest::SetUp() {
  absl::StatusOr<std::unique_ptr<Backend>> created = CreateTestBackend(options_);
  if (ReasonName(created.status()) == "DEVICE_UNAVAILABLE") GTEST_SKIP() << created.status().message();
  ASSERT_TRUE(created.ok()) << created.status();
  backend_ = *std::move(created);
}

void GpuTest::ExpectReferenceResult(std::string_view preset, const HostTensor& input) {
  EXPECT_EQ(
      Difference(QuantizeOn(backend(), preset, input), QuantizeOn(*CreateReferenceBackend(), preset, input)),
      "")
      << preset << " on " << DTypeName(input.dtype) << " " << FormatShape(input.shape);
}

}  // namespace quantd::test
