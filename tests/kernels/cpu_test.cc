#include "tests/kernels/backend_suite.h"
#include "tests/support/matrices.h"

namespace quantd::test {
namespace {

BackendUnderTest Cpu(const std::string& name, const CpuOptions& options) {
  return {name, [options] { return CreateCpuBackend(options); }};
}

std::vector<BackendUnderTest> CpuBackends() {
  return {
      Cpu("baseline", {.instruction_set = "baseline"}),
#if defined(__x86_64__)
      Cpu("avx2", {.instruction_set = "avx2"}),
      Cpu("avx512", {.instruction_set = "avx512"}),
#elif defined(__aarch64__)
      Cpu("neon", {.instruction_set = "neon"}),
#endif
      Cpu("threaded", {.task_bytes = 100}),
  };
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite, testing::ValuesIn(CpuBackends()), BackendSuite::Name);

TEST(Cpu, CastsAnOutputLargerThanTheCachesAtAnyAlignment) {
  // Rows of 1021 floats start at every offset within a vector.
  std::mt19937_64 random(1);
  const HostTensor row = NormalMatrix(DType::kBF16, 1, 1021, random);
  const HostTensor cast_row = QuantizeOn(*CreateReferenceBackend(), "emb-fp32", row)->at("data");
  const auto repeat = [](const HostTensor& one) {
    HostTensor many{one.dtype, {4200, one.shape[1]}};
    for (int64_t i = 0; i < many.shape[0]; ++i)
      many.bytes.insert(many.bytes.end(), one.bytes.begin(), one.bytes.end());
    return many;
  };
  const HostTensor input = repeat(row);
  const TensorMap expected = {{"data", repeat(cast_row)}};
  for (const std::string& name : SupportedInstructionSets()) {
    const auto backend = CreateCpuBackend({.instruction_set = name, .task_bytes = 1}).value();
    EXPECT_EQ(Difference(QuantizeOn(*backend, "emb-fp32", input), expected), "") << name;
  }
}

TEST(Reference, MatchesTheGoldensOfEveryPreset) { ExpectTheGoldens(*CreateReferenceBackend()); }

}  // namespace
}  // namespace quantd::test
