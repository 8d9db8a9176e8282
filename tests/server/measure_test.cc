// Measure and MeasureStream.
#include <bit>
#include <cmath>
#include <thread>

#include "tests/server/served.h"

namespace quantd::test {
namespace {

v1::MeasureInput ToMeasure(const HostTensor& matrix, v1::Axis axis, std::optional<int> mantissa_bits = {}) {
  const v1::QuantizeInput plain = Input("w", "", matrix);
  v1::MeasureInput input;
  *input.mutable_header()->mutable_tensor() = plain.header().tensor();
  input.mutable_header()->set_axis(axis);
  if (mantissa_bits) input.mutable_header()->set_histogram_mantissa_bits(*mantissa_bits);
  input.set_data(plain.data());
  return input;
}

// Works the result out the plain way.
void ExpectMeasurement(const TensorResult& result, const HostTensor& matrix, v1::Axis axis,
                       int mantissa_bits) {
  const int64_t columns = matrix.shape[1];
  std::vector<std::vector<float>> groups(
      axis == v1::AXIS_TENSOR ? 1 : matrix.shape[axis == v1::AXIS_ROW ? 0 : 1]);
  int64_t at = 0;
  for (const float value : ToFloats(matrix)) {
    groups[axis == v1::AXIS_TENSOR ? 0 : axis == v1::AXIS_ROW ? at / columns : at % columns].push_back(value);
    ++at;
  }
  ASSERT_THAT(result.status, IsSuccess());
  ASSERT_EQ(result.histograms.size(), groups.size());
  std::vector<float> low;
  std::vector<float> high;
  for (size_t i = 0; i < groups.size(); ++i) {
    low.push_back(*std::ranges::min_element(groups[i]));
    high.push_back(*std::ranges::max_element(groups[i]));
    std::map<uint32_t, int64_t> counts;
    for (const float value : groups[i]) ++counts[std::bit_cast<uint32_t>(value) >> (23 - mantissa_bits)];
    v1::Histogram expected;
    expected.set_index(static_cast<int64_t>(i));
    for (const auto& [bin, count] : counts) {
      expected.add_bins(bin);
      expected.add_counts(count);
    }
    ASSERT_TRUE(result.histograms[i].SerializeAsString() == expected.SerializeAsString())
        << "histogram " << i;
  }
  EXPECT_EQ(ToFloats(result.parts.at("low")), low);
  EXPECT_EQ(ToFloats(result.parts.at("high")), high);
}

TEST(ServerMeasure, GivesRangesAndHistogramsAlongEachAxis) {
  Served served;
  std::mt19937_64 random(1);
  const HostTensor large = NormalMatrix(DType::kF32, 2100, 131, random);
  for (const v1::Axis axis : {v1::AXIS_TENSOR, v1::AXIS_ROW, v1::AXIS_COLUMN}) {
    ExpectMeasurement(served.Run(ToMeasure(large, axis, 2), Via::kStream), large, axis, 2);
    for (const auto& [dtype, bits] : {std::pair{DType::kBF16, 7}, {DType::kF16, 0}}) {
      const HostTensor small = AwkwardMatrix(dtype, 19, 23, true, random);
      for (const Via via : kBothWays)
        ExpectMeasurement(served.Run(ToMeasure(small, axis, bits), via), small, axis, bits);
    }
  }
  EXPECT_TRUE(served.Run(ToMeasure(large, v1::AXIS_ROW), Via::kStream).histograms.empty());
}

TEST(ServerMeasure, TakesTransposedInput) {
  Served served;
  v1::MeasureInput input =
      ToMeasure(MakeMatrix(DType::kF32, 3, std::array{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}), v1::AXIS_ROW);
  input.mutable_header()->mutable_form()->set_transposed(true);
  for (const Via via : kBothWays) {
    EXPECT_THAT(ToFloats(served.Run(input, via).parts.at("high")), testing::ElementsAre(5, 6));
  }
}

TEST(ServerMeasure, HistogramsTooLargeForOneReplyNeedTheStream) {
  Served served;
  std::mt19937_64 random(2);
  const v1::MeasureInput input = ToMeasure(NormalMatrix(DType::kBF16, 20'000, 64, random), v1::AXIS_ROW, 7);
  const TensorResult unary = served.Run(input, Via::kUnary);
  EXPECT_THAT(unary.status, IsRefusal(grpc::INVALID_ARGUMENT, "REPLY_TOO_LARGE", {"MeasureStream"}));
  EXPECT_TRUE(unary.histograms.empty());
  EXPECT_EQ(served.Run(input, Via::kStream).histograms.size(), 20'000);
}

TEST(ServerMeasure, StreamsWhoseHistogramsFillTheBudgetTakeTurns) {
  Served served({"--memory-budget", "8MiB"});
  // The histograms take 3.8 MiB, so two streams could hold theirs and then both wait for a slab.
  const v1::MeasureInput input = ToMeasure(Zeros(2500, 640), v1::AXIS_COLUMN, 0);
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] { EXPECT_EQ(served.Run(input, Via::kStream).histograms.size(), 640); });
  }
  callers.clear();
  for (const Via via : kBothWays) {
    EXPECT_THAT(served.Run(ToMeasure(Zeros(1, 640), v1::AXIS_COLUMN, 7), via).status,
                IsRefusal(grpc::RESOURCE_EXHAUSTED, "EXCEEDS_MEMORY_BUDGET", {"fewer mantissa bits"}));
  }
  EXPECT_TRUE(served.BecomesIdle());
}

TEST(ServerMeasure, RefusesBadInput) {
  Served served;
  HostTensor matrix = Zeros(3000, 256);
  SetValue(matrix, 2900, 7, INFINITY);
  for (const Via via : kBothWays) {
    const auto expect = [&](const v1::MeasureInput& input, const char* reason, const char* words) {
      EXPECT_THAT(served.Run(input, via).status,
                  IsRefusal(grpc::INVALID_ARGUMENT, reason, {"tensor \"w\"", words}));
    };
    expect(ToMeasure(matrix, v1::AXIS_COLUMN), "NON_FINITE_VALUE", "row 2900, column 7");
    expect(ToMeasure(Zeros(0, 4), v1::AXIS_TENSOR), "INVALID_SHAPE", "no values");
    expect(ToMeasure({DType::kF32, {4}}, v1::AXIS_TENSOR), "INVALID_SHAPE", "[4]");
    expect(ToMeasure({DType::kI8, {1, 4}}, v1::AXIS_TENSOR), "UNSUPPORTED_DTYPE", "I8");
    expect(ToMeasure(Zeros(1, 4), v1::AXIS_UNSPECIFIED), "MISSING_FIELD", "axis");
    expect(ToMeasure(Zeros(1, 4), v1::AXIS_ROW, 8), "INVALID_FIELD", "from 0 to 7");
  }
}

}  // namespace
}  // namespace quantd::test
