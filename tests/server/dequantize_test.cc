// Dequantize and DequantizeStream.
#include <cmath>

#include "tests/server/served.h"

namespace quantd::test {
namespace {

v1::DequantizeInput PartsInput(std::string_view preset, const HostTensor& original, const TensorMap& parts,
                               int64_t slab_rows) {
  const v1::QuantizeHeader quantized = Input("w", preset, {original.dtype, original.shape}).header();
  v1::DequantizeInput input;
  *input.mutable_header()->mutable_tensor() = quantized.tensor();
  *input.mutable_header()->mutable_scheme() = quantized.scheme();
  input.mutable_header()->set_slab_rows(slab_rows);
  input.set_data(PartsInSlabs(LayoutOf(preset, original), parts, slab_rows));
  return input;
}

TEST(ServerDequantize, MatchesTheGoldens) {
  Served served;
  int compared = 0;
  for (const QuantizeGolden& golden : QuantizeGoldens()) {
    if (!golden.dequantized) continue;
    const int64_t multiple = LayoutOf(golden.preset, golden.input).row_multiple();
    for (const Via via : kBothWays) {
      const TensorResult result =
          served.Run(PartsInput(golden.preset, golden.input, golden.parts, compared++ % 3 * multiple), via);
      EXPECT_EQ(result.preset, golden.preset);
      EXPECT_EQ(Difference(result.Outcome(), TensorMap{{"values", *golden.dequantized}}), "") << golden.name;
    }
  }
  EXPECT_GT(compared, 100);
}

TEST(ServerDequantize, SlabsLetATensorLargerThanTheBudgetStream) {
  Served served({"--memory-budget", "8MiB"});
  std::mt19937_64 random(1);
  const HostTensor matrix = NormalMatrix(DType::kBF16, 2003, 1024, random);
  const auto reference = CreateReferenceBackend();
  const TensorMap parts = QuantizeOn(*reference, "nvfp4", matrix).value();
  v1::DequantizeInput whole = PartsInput("nvfp4", matrix, parts, 0);
  whole.mutable_header()->set_output_dtype(v1::DATA_TYPE_F32);
  EXPECT_THAT(served.Run(whole, Via::kStream).status,
              IsRefusal(grpc::RESOURCE_EXHAUSTED, "EXCEEDS_MEMORY_BUDGET", {"slab_rows"}));
  EXPECT_THAT(served.Run(whole, Via::kUnary).status,
              IsRefusal(grpc::INVALID_ARGUMENT, "REPLY_TOO_LARGE", {"DequantizeStream"}));

  v1::DequantizeInput slabs = PartsInput("nvfp4", matrix, parts, 100);
  slabs.mutable_header()->set_output_dtype(v1::DATA_TYPE_F32);
  const TensorMap expected = DequantizeOn(*reference, LayoutOf("nvfp4", matrix), parts, DType::kF32).value();
  EXPECT_EQ(Difference(served.Run(slabs, Via::kStream).Outcome(),
                       TensorMap{{"values", expected.at("dequantized")}}),
            "");
  EXPECT_TRUE(served.BecomesIdle());
}

TEST(ServerDequantize, RefusesDamagedPartsAndBadHeaders) {
  Served served;
  const HostTensor matrix = Zeros(3000, 8);
  TensorMap parts = QuantizeOn(*CreateReferenceBackend(), "fp8-row", matrix).value();
  SetValue(parts.at("scale"), 2500, 0, NAN);
  for (const Via via : kBothWays) {
    v1::DequantizeInput input = PartsInput("fp8-row", matrix, parts, 1);
    const auto expect = [&](const char* reason, const std::vector<std::string>& words) {
      EXPECT_THAT(served.Run(input, via).status, IsRefusal(grpc::INVALID_ARGUMENT, reason, words));
    };
    expect("NON_FINITE_VALUE", {"tensor \"w\"", "row 2500", "scale"});
    input.mutable_data()->pop_back();
    expect("BYTE_COUNT_MISMATCH", {"35999", "36000"});
    input.mutable_header()->set_slab_rows(-1);
    expect("INVALID_FIELD", {"slab_rows is -1"});
    input.mutable_header()->set_output_dtype(v1::DATA_TYPE_I8);
    expect("UNSUPPORTED_DTYPE", {"output_dtype is 5"});
  }
}

TEST(ServerDequantize, NoRowsGiveNoValues) {
  Served served;
  for (const Via via : kBothWays) {
    EXPECT_EQ(Difference(served.Run(PartsInput("int4wo-32", Zeros(0, 32), {}, 0), via).Outcome(),
                         TensorMap{{"values", Zeros(0, 32)}}),
              "");
  }
}

}  // namespace
}  // namespace quantd::test
