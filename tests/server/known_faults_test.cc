// Inputs that have broken other quantizers.
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>
#include <thread>

#include "kernels/format/presets.h"
#include "tests/server/served.h"

namespace quantd::test {
namespace {

class ServerKnownFaults : public testing::Test {
 protected:
  static HostTensor Row(const std::vector<float>& values) {
    return MakeMatrix(DType::kF32, std::ssize(values), values);
  }

  static std::vector<int> SignedBytes(const HostTensor& tensor) {
    std::vector<int> values;
    values.reserve(tensor.bytes.size());
    for (const std::byte byte : tensor.bytes) values.push_back(static_cast<int8_t>(byte));
    return values;
  }

  TensorResult Quantize(std::string_view preset, const HostTensor& matrix) {
    return served_.Run(Input("w", preset, matrix), Via::kStream);
  }

  // The stored exponent, and the share clipped, of an MX block with that maximum.
  std::pair<int, double> MxBlock(const char* preset, float maximum) {
    std::vector<float> values(32, 1);
    values[9] = maximum;
    v1::QuantizeInput input = Input("w", preset, Row(values));
    input.mutable_header()->set_statistics(true);
    const TensorResult result = served_.Run(input, Via::kStream);
    return {static_cast<int>(result.parts.at("scale").bytes.at(0)) - 127,
            result.statistics.value().clipped_share()};
  }

  std::mt19937_64 random_{1};
  Served served_;
};

TEST_F(ServerKnownFaults, ARowOfZerosDecodesToZerosUnderEveryScheme) {
  for (const Preset& preset : AllPresets()) {
    for (const DType dtype : kInputDTypes) {
      const int64_t columns = std::lcm<int64_t>(128, ColumnMultiple(preset.scheme));
      HostTensor matrix = NormalMatrix(dtype, 2, columns, random_);
      std::fill_n(matrix.bytes.begin(), matrix.bytes.size() / 2, std::byte{0});
      const Layout layout = LayoutOf(preset.name, matrix);
      v1::QuantizeInput input = Input("w", preset.name, matrix);
      if (preset.scheme.rule == Rule::kGiven) {
        GiveScales(*input.mutable_header(), std::vector(layout.blocks(), 0.01F),
                   std::vector(layout.blocks(), 3.0F));
      }
      v1::DequantizeInput back;
      *back.mutable_header()->mutable_tensor() = input.header().tensor();
      *back.mutable_header()->mutable_scheme() = input.header().scheme();
      back.set_data(PartsInSlabs(layout, served_.Run(input, Via::kUnary).parts, 0));
      const TensorResult result = served_.Run(back, Via::kUnary);
      ASSERT_THAT(result.status, IsSuccess()) << preset.name;  // It refuses a scale that is not finite.
      const std::vector<float> values = ToFloats(result.parts.at("values"));
      EXPECT_EQ(std::count(values.begin(), values.begin() + columns, 0.0F), columns)
          << preset.name << " " << DTypeName(dtype);
    }
  }
}

TEST_F(ServerKnownFaults, NanAndInfinityAreRefusedWithTheirPosition) {
  for (const char* preset : {"int8-row", "fp8-tensor", "int4-column-asym", "emb-fp32"}) {
    for (const float bad : {NAN, INFINITY}) {
      EXPECT_THAT(Quantize(preset, Row({1, bad, 2, 3})).status,
                  IsRefusal(grpc::INVALID_ARGUMENT, "NON_FINITE_VALUE", {"tensor \"w\"", "row 0, column 1"}));
    }
  }
}

TEST_F(ServerKnownFaults, AScaleOrOffsetBeyondF16IsRefusedWithItsRow) {
  for (const float far : {2e6F, -70'000.0F}) {
    const HostTensor matrix = MakeMatrix(DType::kF32, 4, std::vector<float>{0, 1, 2, 3, 0, far, 0, 0});
    EXPECT_THAT(Quantize("emb-int4", matrix).status,
                IsRefusal(grpc::INVALID_ARGUMENT, "VALUE_OUT_OF_RANGE", {"row 1"}));
  }
}

TEST_F(ServerKnownFaults, MxExponentsFollowTheirRule) {
  EXPECT_EQ(MxBlock("mxfp8", 600), std::pair(1, 0.0));
  EXPECT_EQ(MxBlock("mxfp8-rceil", 600), std::pair(1, 0.0));
  EXPECT_EQ(MxBlock("mxfp8", 1000), std::pair(1, 1.0 / 32));
  EXPECT_EQ(MxBlock("mxfp8-rceil", 1000), std::pair(2, 0.0));
  // By way of bf16 this would be 256.
  EXPECT_EQ(MxBlock("mxfp8", 255.9F).first, -1);
}

TEST_F(ServerKnownFaults, HalfwayValuesRoundToEven) {
  v1::QuantizeInput input = Input("w", "int8-tensor-static", Row({0.5F, 1.5F, 2.5F, -0.5F}));
  input.mutable_header()->add_scales(1);
  EXPECT_THAT(SignedBytes(served_.Run(input, Via::kStream).parts.at("data")),
              testing::ElementsAre(0, 2, 2, 0));
}

TEST_F(ServerKnownFaults, DividingAndMultiplyingByAReciprocalAreNotMixedUp) {
  const HostTensor matrix = NormalMatrix(DType::kF32, 1024, 1024, random_);
  for (const char* preset : {"int8wo", "ct-W8A8"})
    ExpectReferenceResult(Quantize(preset, matrix), preset, matrix);
}

TEST_F(ServerKnownFaults, AnAsymmetricRampUsesAllSixteenLevels) {
  std::vector<float> ramp(128);
  for (int i = 0; i < 128; ++i) ramp[i] = -1 + 4 * static_cast<float>(i) / 127;
  const TensorMap parts = Quantize("ct-W4A16_ASYM", Row(ramp)).parts;
  // As compressed-tensors decodes it: codes and zeros are nibbles with the same offset, the first lowest.
  const auto nibble = [&](const char* part, int i) {
    return (static_cast<int>(parts.at(part).bytes.at(i / 2)) >> (i % 2 * 4)) & 15;
  };
  const float scale = ToFloats(parts.at("scale")).at(0);
  std::set<int> levels;
  for (int i = 0; i < 128; ++i) {
    levels.insert(nibble("data", i));
    EXPECT_NEAR(static_cast<float>(nibble("data", i) - nibble("zero", 0)) * scale, ramp[i], 0.51 * 4 / 15);
  }
  EXPECT_EQ(levels.size(), 16);
}

TEST_F(ServerKnownFaults, AWidthThatGroupsDoNotDivideIsRefusedAtTheHeader) {
  const v1::QuantizeInput input = Input("last", "ct-W4A16", Zeros(8, 4304));
  EXPECT_THAT(served_.Stream({HeaderFrame(input.header())}).tensors.at(0).status,
              IsRefusal(grpc::INVALID_ARGUMENT, "INDIVISIBLE_SHAPE", {"tensor \"last\"", "4304", "128"}));
}

TEST_F(ServerKnownFaults, ShardsThatCutFp8BlocksAreRefusedWithTheAlignment) {
  for (const int64_t row : {0, 192}) {
    EXPECT_THAT(
        served_.Run(AsShard(Input("w", "fp8-block", Zeros(192, 128)), {384, 128}, {row, 0}), Via::kStream)
            .status,
        IsRefusal(grpc::INVALID_ARGUMENT, "MISALIGNED_SHARD", {"multiples of 128 rows"}));
  }
}

TEST_F(ServerKnownFaults, FloatTablesPassThroughOrAreCastWithoutATrailer) {
  const HostTensor table = NormalMatrix(DType::kF32, 4096, 64, random_);
  EXPECT_EQ(Difference(Quantize("emb-fp32", table).Outcome(), TensorMap{{"data", table}}), "");
  EXPECT_EQ(Difference(Quantize("emb-fp16", table).Outcome(),
                       TensorMap{{"data", MakeMatrix(DType::kF16, 64, ToFloats(table))}}),
            "");
}

TEST_F(ServerKnownFaults, ShardsDoNotPickTheirOwnTensorScales) {
  for (const auto& [row, maximum] : {std::pair{0, 1.0F}, {1, 100.0F}}) {
    const v1::QuantizeInput shard = AsShard(Input("w", "fp8-tensor", Row({0, maximum})), {2, 2}, {row, 0});
    EXPECT_THAT(served_.Run(shard, Via::kStream).status,
                IsRefusal(grpc::INVALID_ARGUMENT, "MISSING_FIELD", {"Measure", "range"}));
    EXPECT_THAT(ToFloats(served_.Run(WithRange(shard, {0}, {100}), Via::kStream).parts.at("scale")),
                testing::ElementsAre(100.0F / 448));
  }
}

TEST(ServerSlow, TheLastRowOfMoreThanTwoToThe31ValuesIsRight) {
  const char* wanted = std::getenv("QUANTD_SLOW_TESTS");
  if (wanted == nullptr || std::string(wanted) != "1")
    GTEST_SKIP() << "it streams 4 GiB; set QUANTD_SLOW_TESTS=1";
  constexpr int64_t kRows = 67'108'865;
  constexpr int64_t kRowsAFrame = 16'384;
  Served served({"--memory-budget", "32MiB"});
  std::mt19937_64 random(1);
  const HostTensor last = NormalMatrix(DType::kBF16, 1, 32, random);
  v1::QuantizeInput marked = Input("w", "int8wo", last);
  marked.mutable_header()->mutable_tensor()->set_shape(0, kRows);

  grpc::ClientContext context;
  const auto stream = served.stub().QuantizeStream(&context);
  std::thread writer([&] {
    const Frame zeros = DataFrame(std::string(kRowsAFrame * 64, '\0'));
    stream->Write(HeaderFrame(marked.header()));
    for (int64_t i = 0; i < kRows / kRowsAFrame; ++i) stream->Write(zeros);
    stream->Write(DataFrame(marked.data()));
    stream->WritesDone();
  });
  const TensorMap expected = QuantizeOn(*CreateReferenceBackend(), "int8wo", last).value();
  const std::array tails = {&expected.at("data").bytes, &expected.at("scale").bytes};
  int right_tails = 0;
  v1::Status status;
  status.set_code(grpc::UNKNOWN);
  for (v1::QuantizeStreamResponse frame; stream->Read(&frame);) {
    if (frame.has_trailer()) status = frame.trailer().status();
    const std::string& data = frame.chunk().data();
    const std::vector<std::byte>& tail = *tails.at(frame.chunk().part());
    if (frame.chunk().offset_bytes() + std::ssize(data) != kRows * std::ssize(tail)) continue;
    right_tails += static_cast<int>(
        data.ends_with(std::string_view(reinterpret_cast<const char*>(tail.data()), tail.size())));
  }
  writer.join();
  EXPECT_TRUE(stream->Finish().ok());
  EXPECT_THAT(status, IsSuccess());
  EXPECT_EQ(right_tails, 2);
  const std::string usage = ReadFile("/proc/" + std::to_string(served.server().process().pid()) + "/status");
  EXPECT_LT(std::stoll(usage.substr(usage.find("VmHWM:") + 6)), 512 << 10);  // In KiB.
}

}  // namespace
}  // namespace quantd::test
