#include "tests/kernels/backend_suite.h"

namespace quantd::test {
namespace {

BackendUnderTest Cpu(const std::string& name, const CpuOptions& options) {
  return {name, [options] { return CreateCpuBackend(options); }};
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite,
                         testing::Values(Cpu("baseline", {.instruction_set = "baseline"}),
                                         Cpu("avx2", {.instruction_set = "avx2"}),
                                         Cpu("avx512", {.instruction_set = "avx512"}),
                                         Cpu("threaded", {.task_bytes = 100})),
                         BackendSuite::Name);

TEST(Reference, MatchesTheGoldensOfEveryPreset) { ExpectTheGoldens(*CreateReferenceBackend()); }

}  // namespace
}  // namespace quantd::test
