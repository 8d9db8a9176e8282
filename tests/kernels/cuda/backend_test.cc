#include "tests/kernels/backend_suite.h"
#include "tests/kernels/cuda/gpu_test.h"

namespace quantd::test {
namespace {

BackendUnderTest WithOptions(const char* name, const CudaOptions& options) {
  return {name, [options] { return CreateTestBackend(options); }};
}

// With tiny buffers most jobs are cut into pieces, each stream is used many times, and wide rows force
// growth.
INSTANTIATE_TEST_SUITE_P(Cuda, BackendSuite,
                         testing::Values(WithOptions("usual", {}),
                                         WithOptions("tiny_staging", {.staging_bytes = 12 << 10})),
                         BackendSuite::Name);

}  // namespace
}  // namespace quantd::test
