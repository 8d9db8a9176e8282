#include "tests/kernels/backend_suite.h"

#include <cmath>
#include <deque>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "kernels/format/presets.h"
#include "kernels/format/rounding.h"
#include "tests/support/goldens.h"
#include "tests/support/matrices.h"

namespace quantd::test {

void BackendSuite::SetUp() {
  absl::StatusOr<std::unique_ptr<Backend>> created = GetParam().create();
  if (ReasonName(created.status()) == "DEVICE_UNAVAILABLE") GTEST_SKIP() << created.status().message();
  ASSERT_TRUE(created.ok()) << created.status();
  backend_ = *std::move(created);
}

void ExpectTheGoldens(Backend& backend) {
  ASSERT_EQ(QuantizeGoldens().size(), 750);
  for (const QuantizeGolden& golden : QuantizeGoldens()) {
    const Layout layout = LayoutOf(golden.preset, golden.input);
    OwnedJob job(layout, golden.input);
    if (!golden.scales.empty()) job.GiveScales(golden.scales, golden.offsets);
    if (layout.NeedsRange()) job.job()->given = {};
    ASSERT_EQ(MeasureAndQuantize(backend, *job.job()), absl::OkStatus()) << golden.name;
    EXPECT_EQ(DifferenceFromGolden(job.Result(), golden), "") << golden.name;
    if (!golden.dequantized) continue;
    EXPECT_EQ(Difference(DequantizeOn(backend, layout, golden.parts, DequantizedDType(layout.recipe())),
                         TensorMap{{"dequantized", *golden.dequantized}}),
              "")
        << golden.name;
  }
}

void ExpectReferenceResult(Backend& backend, std::string_view preset, const HostTensor& input) {
  EXPECT_EQ(
      Difference(QuantizeOn(backend, preset, input), QuantizeOn(*CreateReferenceBackend(), preset, input)),
      "")
      << preset << " on " << DTypeName(input.dtype) << " " << FormatShape(input.shape);
}

int64_t WidthFor(const Preset& preset, int64_t columns) {
  const int64_t multiple = ColumnMultiple(preset.scheme);
  return CeilDiv(columns, multiple) * multiple;
}

int64_t Between(int64_t low, int64_t high, std::mt19937_64& random) {
  return std::uniform_int_distribution<int64_t>(low, high)(random);
}

namespace {

TEST_P(BackendSuite, MatchesTheGoldensOfEveryPreset) { ExpectTheGoldens(backend()); }

TEST_P(BackendSuite, MatchesTheReferenceOnAwkwardShapesAndValues) {
  std::mt19937_64 random(1);
  for (const Preset& preset : AllPresets()) {
    for (const DType dtype : kInputDTypes) {
      for (const auto& [max_rows, max_columns] : {std::pair{200, 40}, {20, 300}, {3, 3000}}) {
        const int64_t columns = WidthFor(preset, Between(1, max_columns, random));
        const int64_t rows = Between(1, max_rows, random);
        ExpectReferenceResult(backend(), preset.name, AwkwardMatrix(dtype, rows, columns, false, random));
      }
    }
  }
}

TEST_P(BackendSuite, MatchesTheReferenceAtAnyMagnitude) {
  std::mt19937_64 random(2);
  for (const Preset& preset : AllPresets()) {
    for (const DType dtype : kInputDTypes) {
      // Few rows, so that one refused row hides few others.
      for (int round = 0; round < 4; ++round) {
        ExpectReferenceResult(backend(), preset.name,
                              AwkwardMatrix(dtype, 3, WidthFor(preset, 64), true, random));
      }
    }
  }
}

TEST_P(BackendSuite, MatchesTheReferenceOnVeryWideRows) {
  std::mt19937_64 random(3);
  for (const char* name :
       {"int8wo", "int4wo-32", "fp8dq-per_row", "fp8-block", "emb-int4", "emb-fp16", "int4-column",
        "int4-g33-asym", "nvfp4", "gemlite-32-4-None", "gemlite-32-8-None"}) {
    for (const DType dtype : {DType::kF32, DType::kBF16}) {
      const int64_t columns = WidthFor(*FindPreset(name), 70'001);
      ExpectReferenceResult(backend(), name, NormalMatrix(dtype, 2, columns, random));
    }
  }
}

// Every block holds `peak`, which fixes its scale; the other values run through every smaller 16-bit
// value.
HostTensor EveryValueUpTo(float peak, DType dtype) {
  constexpr size_t kColumns = 128;
  std::vector<float> values;
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float value = FromStorage<float>(dtype, bits);
    if (!(std::abs(value) <= peak)) continue;
    if (values.size() % 16 == 0) values.push_back(peak);
    values.push_back(value);
  }
  values.resize(values.size() + kColumns - values.size() % kColumns);
  return MakeMatrix(dtype, kColumns, values);
}

TEST_P(BackendSuite, EncodesEverySixteenBitValueLikeTheReference) {
  for (const char* name : {"int8wo", "fp8wo", "fp8dq-per_row", "ct-W4A16", "ct-FP8_DYNAMIC", "emb-fp16",
                           "mxfp8-e5m2", "mxfp4", "ct-MXFP4", "ct-NVFP4", "ct-W4A16_ASYM", "int8-row-asym"}) {
    for (const DType dtype : {DType::kBF16, DType::kF16}) {
      for (const float peak : {448.0F, 1.37F})
        ExpectReferenceResult(backend(), name, EveryValueUpTo(peak, dtype));
    }
  }
}

TEST_P(BackendSuite, RoundsBf16QuotientsLikeTheReference) {
  // Under every peak, values of eight octaves.
  std::vector<float> values;
  for (int peak = 128; peak < 256; ++peak) {
    for (int i = 0; i < 8 * 128; ++i) {
      const float value = std::ldexp(static_cast<float>(128 + i % 128), -1 - i / 128);
      values.push_back(i % 32 == 0 ? static_cast<float>(peak) : i % 3 == 0 ? -value : value);
    }
  }
  for (const char* name : {"ct-W8A16", "ct-W4A16", "ct-FP8_DYNAMIC", "int4wo-32", "ct-W4A16_ASYM-g16"}) {
    ExpectReferenceResult(backend(), name, MakeMatrix(DType::kBF16, 128, values));
  }
}

TEST_P(BackendSuite, SaturatesWhereTheShiftedValueOverflows) {
  // These ranges fit in f16, but the rounded shift, or a value less that shift, does not.
  for (const auto& [low, high] : {std::pair{-65504.0F, -3000.0F},
                                  {-65504.0F, 0.0F},
                                  {-30.0F, 65472.0F},
                                  {-32752.0F, 32752.0F},
                                  {-65504.0F, -40000.0F},
                                  {-65504.0F, -65000.0F}}) {
    std::vector<float> values(32, (low + high) / 2);
    values[3] = low;
    values[20] = high;
    ExpectReferenceResult(backend(), "int4wo-32", MakeMatrix(DType::kF16, 32, values));
  }
}

TEST_P(BackendSuite, NamesTheFirstNonFiniteValue) {
  std::mt19937_64 random(4);
  for (const Preset& preset : AllPresets()) {
    for (const DType dtype : kInputDTypes) {
      const int64_t columns = WidthFor(preset, 150);
      HostTensor input = NormalMatrix(dtype, 9, columns, random);
      const int64_t row = Between(0, 8, random);
      const int64_t column = Between(0, columns - 1, random);
      SetValue(input, row, column, std::array{NAN, -NAN, INFINITY, -INFINITY}[random() % 4]);

      const absl::Status status = QuantizeOn(backend(), preset.name, input).status();
      EXPECT_EQ(ReasonName(status), "NON_FINITE_VALUE") << preset.name << " on " << DTypeName(dtype);
      EXPECT_NE(status.message().find(absl::StrFormat("row %d, column %d;", row, column)), std::string::npos)
          << preset.name << ": " << status;
    }
  }
}

TEST_P(BackendSuite, ANonFiniteValueOutranksAnEarlierOverflow) {
  std::mt19937_64 random(5);
  for (const char* name : {"emb-int4", "emb-fp16"}) {
    HostTensor input = NormalMatrix(DType::kF32, 300, 64, random);
    SetValue(input, 170, 5, 2e6F);
    SetValue(input, 230, 1, -70000.0F);
    const absl::Status overflow = QuantizeOn(backend(), name, input).status();
    EXPECT_EQ(ReasonName(overflow), "VALUE_OUT_OF_RANGE");
    EXPECT_EQ(PositionOf(overflow).value_or(Position{}).row, 170);

    SetValue(input, 299, 63, NAN);
    EXPECT_EQ(ReasonName(QuantizeOn(backend(), name, input).status()), "NON_FINITE_VALUE");
  }
}

TEST_P(BackendSuite, AJobDoesNotDependOnItsBatch) {
  std::mt19937_64 random(6);
  std::deque<HostTensor> inputs;
  std::deque<OwnedJob> jobs;
  std::vector<QuantizeJob*> batch;
  for (const Preset& preset : AllPresets()) {
    // Among them are empty tensors and refused ones.
    const bool can_be_empty = preset.scheme.block.rows != Block::kWhole && !IsTwoLevel(preset.scheme.rule);
    const int64_t rows = can_be_empty && batch.size() % 7 == 3 ? 0 : Between(1, 140, random);
    HostTensor& input =
        inputs.emplace_back(NormalMatrix(kInputDTypes[batch.size() % 3], rows, WidthFor(preset, 72), random));
    if (rows > 0 && batch.size() % 5 == 1) SetValue(input, rows - 1, 7, NAN);
    batch.push_back(jobs.emplace_back(*Layout::Create(preset.scheme, input.dtype, input.shape), input).job());
  }
  ASSERT_EQ(backend().Quantize(batch), absl::OkStatus());
  for (size_t i = 0; i < batch.size(); ++i) {
    const std::string_view name = AllPresets()[i].name;
    EXPECT_EQ(Difference(jobs[i].Result(), QuantizeOn(*CreateReferenceBackend(), name, inputs[i])), "")
        << name;
  }
}

TEST_P(BackendSuite, TakesUnalignedBuffers) {
  std::mt19937_64 random(7);
  for (const Preset& preset : AllPresets()) {
    const HostTensor input = NormalMatrix(DType::kBF16, 5, WidthFor(preset, 256), random);
    const Layout layout = *Layout::Create(preset.scheme, input.dtype, input.shape);
    std::vector<std::byte> memory(1 + layout.input_bytes() + layout.output_bytes());
    OwnedJob aligned(layout, input);
    QuantizeJob job{.layout = layout, .input = &memory[1], .given = aligned.job()->given};
    job.PlacePartsAt(std::ranges::copy(input.bytes, &memory[1]).out);
    ASSERT_EQ(backend().Quantize(std::array{&job}), absl::OkStatus());

    const TensorMap expected = *QuantizeOn(*CreateReferenceBackend(), preset.name, input);
    for (size_t i = 0; i < layout.parts().size(); ++i) {
      const Part& part = layout.parts()[i];
      EXPECT_TRUE(std::ranges::equal(std::span(job.parts[i], part.bytes()),
                                     expected.at(std::string(part.name)).bytes))
          << preset.name << " " << part.name;
    }
  }
}

}  // namespace
}  // namespace quantd::test
