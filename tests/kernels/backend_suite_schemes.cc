// The part of the suite that goes beyond the listed presets' bytes: any scheme, dequantizing, errors and
// ranges.
#include <cmath>

#include "absl/strings/str_format.h"
#include "kernels/base/text.h"
#include "kernels/format/scheme_check.h"
#include "tests/kernels/backend_suite.h"

namespace quantd::test {
namespace {

void ExpectSameErrors(const ErrorSums& actual, const ErrorSums& expected) {
  // Adding n non-negative doubles in another order moves the sum by at most n * 2^-53 of itself.
  constexpr double kTolerance = 1e6 * 0x1p-53;
  for (const auto sum :
       {&ErrorSums::signal, &ErrorSums::noise, &ErrorSums::weighted_signal, &ErrorSums::weighted_noise}) {
    if (actual.*sum == expected.*sum) continue;  // Maybe infinite.
    EXPECT_NEAR(actual.*sum, expected.*sum, kTolerance * expected.*sum);
  }
  EXPECT_EQ(actual.largest_error, expected.largest_error);
  EXPECT_EQ(actual.clipped, expected.clipped);
  EXPECT_EQ(actual.flushed, expected.flushed);
}

}  // namespace

void ExpectSameRoundTrip(Backend& backend, const Scheme& scheme, const HostTensor& input, DType output,
                         const std::function<void(OwnedJob&)>& prepare) {
  SCOPED_TRACE(
      absl::StrFormat("%s %s to %s", DTypeName(input.dtype), FormatShape(input.shape), DTypeName(output)));
  const std::unique_ptr<Backend> reference = CreateReferenceBackend();
  const Layout layout = Layout::Create(scheme, input.dtype, input.shape).value();
  OwnedJob actual(layout, input);
  OwnedJob expected(layout, input);
  for (OwnedJob* job : {&actual, &expected}) {
    job->job()->wants_errors = true;
    if (prepare) prepare(*job);
  }
  ASSERT_EQ(backend.Quantize(std::array{actual.job()}), absl::OkStatus());
  ASSERT_EQ(reference->Quantize(std::array{expected.job()}), absl::OkStatus());
  const absl::StatusOr<TensorMap> parts = expected.Result();
  EXPECT_EQ(Difference(actual.Result(), parts), "");
  if (!parts.ok()) return;
  ExpectSameErrors(actual.job()->errors, expected.job()->errors);
  const absl::StatusOr<TensorMap> dequantized = DequantizeOn(*reference, layout, *parts, output);
  EXPECT_EQ(dequantized.status(), absl::OkStatus());
  EXPECT_EQ(Difference(DequantizeOn(backend, layout, *parts, output), dequantized), "");
}

DType AnyDType(std::mt19937_64& random) { return kInputDTypes[random() % kInputDTypes.size()]; }

Scheme RandomScheme(std::mt19937_64& random) {
  constexpr std::array kBlocks = {Block{},      Block{1, 16}, Block{1, 24, true},  Block{1, 5, true},
                                  Block{1, 96}, Block{0, 0},  Block{0, 1},         Block{16, 48, true},
                                  Block{1, 32}, Block{1, 1},  Block{128, 16, true}};
  constexpr std::array kGuards = {Guard{}, Guard{Guard::Kind::kFloor, 3e-3F},
                                  Guard{Guard::Kind::kZeroToValue, 0.3F}, Guard{Guard::Kind::kZeroToEpsilon},
                                  Guard{Guard::Kind::kFloor, 0x1p-24F}};
  const auto up_to = [&]<class Enum>(Enum last) {
    return static_cast<Enum>(Between(0, static_cast<int>(last), random));
  };
  Scheme scheme = AllPresets()[random() % AllPresets().size()].scheme;
  for (int attempt = 0; attempt < 60; ++attempt) {
    Scheme changed = scheme;
    for (int64_t changes = Between(1, 2, random); changes > 0; --changes) {
      const uint64_t field = random() % 10;
      if (field == 0) changed.element = up_to(Element::kF32);
      if (field == 1) changed.block = kBlocks[random() % kBlocks.size()];
      if (field == 2) changed.rule = up_to(Rule::kHqqLibrary);
      if (field == 3) changed.guard = kGuards[random() % kGuards.size()];
      if (field == 4) changed.zero = up_to(Zero::kCode);
      if (field == 5) changed.scale_math = up_to(Precision::kE8M0);
      if (field == 6) changed.scale_storage = up_to(Precision::kE8M0);
      if (field == 7) changed.element_math = up_to(Precision::kE8M0);
      if (field == 8) changed.apply = up_to(Apply::kMultiply);
      if (field == 9) changed.packing = up_to(Packing::kGemlite32);
    }
    if (CheckScheme(changed).ok()) scheme = changed;
  }
  return scheme;
}

namespace {

TEST_P(BackendSuite, DequantizesAndSumsErrorsLikeTheReference) {
  std::mt19937_64 random(11);
  for (const Preset& preset : AllPresets()) {
    SCOPED_TRACE(preset.name);
    for (const bool any_magnitude : {false, true}) {
      const int64_t rows = Between(1, any_magnitude ? 4 : 140, random);
      const int64_t columns = WidthFor(preset, Between(1, 200, random));
      const HostTensor input = AwkwardMatrix(AnyDType(random), rows, columns, any_magnitude, random);
      ExpectSameRoundTrip(backend(), preset.scheme, input, AnyDType(random));
    }
  }
}

TEST_P(BackendSuite, TakesAnyGroupSize) {
  std::mt19937_64 random(12);
  for (const int group : {1, 2, 3, 7, 8, 16, 17, 24, 32, 33, 48, 100, 1001, 4096, 1'000'000}) {
    for (const char* form :
         {"int8-g#", "int4-g#", "int4-g#-asym", "fp8-g#", "mxfp4-g#", "int4-g#-asym-static"}) {
      std::string name = form;
      const Preset preset = FindPreset(name.replace(name.find('#'), 1, std::to_string(group))).value();
      SCOPED_TRACE(name);
      const int64_t whole = 2 * std::min<int64_t>(group, 600) * Between(1, 3, random);
      for (const int64_t columns : {whole, WidthFor(preset, Between(1, 2500, random))}) {
        const HostTensor input =
            AwkwardMatrix(AnyDType(random), Between(1, 6, random), columns, false, random);
        ExpectSameRoundTrip(backend(), preset.scheme, input, AnyDType(random));
      }
    }
  }
}

TEST_P(BackendSuite, RunsEverySchemeThatIsAccepted) {
  std::mt19937_64 random(13);
  const char* asked = std::getenv("QUANTD_RANDOM_SCHEMES");
  const int rounds = asked != nullptr ? std::stoi(asked) : 400;
  for (int round = 0; round < rounds && !HasFailure(); ++round) {
    const Scheme s = RandomScheme(random);
    SCOPED_TRACE(absl::StrFormat(
        "element %d, block %dx%d, rule %d, guard %d, zero %d, dtypes %d %d %d, apply %d, packing %d",
        s.element, s.block.rows, s.block.columns, s.rule, s.guard.kind, s.zero, s.scale_math, s.scale_storage,
        s.element_math, s.apply, s.packing));
    const bool any_magnitude = round % 2 == 0;
    const int64_t rows = Between(1, any_magnitude ? 3 : 20, random);
    const int64_t columns = WidthFor({.scheme = s}, Between(1, 130, random));
    const HostTensor input = AwkwardMatrix(AnyDType(random), rows, columns, any_magnitude, random);
    ExpectSameRoundTrip(backend(), s, input, AnyDType(random));
  }
}

TEST_P(BackendSuite, ValuesBeyondAGivenRangeOrScaleSaturate) {
  std::mt19937_64 random(14);
  for (const Preset& preset : AllPresets()) {
    const HostTensor input = AwkwardMatrix(AnyDType(random), 4, WidthFor(preset, 96), true, random);
    const Layout layout = LayoutOf(preset.name, input);
    if (!layout.NeedsRange() && preset.scheme.rule != Rule::kGiven) continue;
    SCOPED_TRACE(preset.name);
    for (const auto& [size, offset] :
         {std::pair{1e-42F, 0.5F}, {1e-3F, -3.5F}, {0.7F, 3e9F}, {1e37F, -70'000.0F}}) {
      const auto count = static_cast<size_t>(layout.NeedsRange() ? layout.columns() : layout.blocks());
      ExpectSameRoundTrip(backend(), preset.scheme, input, DType::kF32,
                          [&, size = size, offset = offset](OwnedJob& job) {
                            if (layout.NeedsRange()) {
                              job.GiveRange(std::vector(count, -size / 3), std::vector(count, size));
                            } else {
                              job.GiveScales(std::vector(count, size), std::vector(count, offset));
                            }
                          });
    }
  }
}

TEST_P(BackendSuite, SolvesHqqOverManyChunksOfItsSum) {
  std::mt19937_64 random(15);
  // 17 * 16 chunks and a short one reach the sum's third level. The wide rows have such sums of their own.
  ExpectReferenceResult(backend(), "hqq-4-32", NormalMatrix(DType::kBF16, 1453, 96, random));
  ExpectReferenceResult(backend(), "gemlite-16-4-None", NormalMatrix(DType::kF16, 3, 8736, random));
}

TEST_P(BackendSuite, RefusesToDequantizeWhatIsNotFinite) {
  std::mt19937_64 random(16);
  int refused = 0;
  for (const Preset& preset : AllPresets()) {
    const HostTensor input = NormalMatrix(AnyDType(random), 3, WidthFor(preset, 70), random);
    const Layout layout = LayoutOf(preset.name, input);
    TensorMap parts = QuantizeOn(*CreateReferenceBackend(), preset.name, input).value();
    // All ones is NaN in every float type, and an ordinary integer code.
    std::vector<std::byte>& bytes =
        parts[std::string(layout.parts()[random() % layout.parts().size()].name)].bytes;
    std::fill(bytes.end() - std::min<int64_t>(std::ssize(bytes), 4), bytes.end(), std::byte{0xFF});
    const absl::StatusOr<TensorMap> expected =
        DequantizeOn(*CreateReferenceBackend(), layout, parts, DType::kF32);
    EXPECT_EQ(Difference(DequantizeOn(backend(), layout, parts, DType::kF32), expected), "") << preset.name;
    refused += expected.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 30);
}

TEST_P(BackendSuite, DequantizesEveryCodeToEachType) {
  std::mt19937_64 random(18);
  for (const char* name :
       {"int8wo", "ct-W8A16", "ct-W4A8", "emb-int8", "ct-W4A16", "ct-W4A16_ASYM", "int4wo-32", "emb-int4",
        "fp8wo", "fp8-block", "mxfp8", "mxfp4", "nvfp4", "ct-NVFP4"}) {
    const HostTensor input = NormalMatrix(AnyDType(random), 2, 512, random);
    const Layout layout = LayoutOf(name, input);
    TensorMap parts = QuantizeOn(*CreateReferenceBackend(), name, input).value();
    const bool has_nan = layout.recipe().element == Element::kE4M3;
    std::vector<std::byte>& codes = parts.at("data").bytes;
    for (int code = 0; code < 256; ++code) codes[code] = std::byte(has_nan && code % 128 == 127 ? 0 : code);
    for (const DType output : kInputDTypes) {
      const absl::StatusOr<TensorMap> expected =
          DequantizeOn(*CreateReferenceBackend(), layout, parts, output);
      ASSERT_EQ(expected.status(), absl::OkStatus()) << name;
      EXPECT_EQ(Difference(DequantizeOn(backend(), layout, parts, output), expected), "") << name;
    }
    if (!has_nan) continue;
    codes[200] = std::byte{0x7F};
    EXPECT_FALSE(DequantizeOn(backend(), layout, parts, DType::kBF16).ok()) << name;
  }
}

// The minima, then the maxima, as bits. Empty if the input is not finite.
std::vector<uint32_t> MeasureOn(Backend& backend, const HostTensor& input, Axis axis) {
  MeasureJob job{input.dtype, input.shape[0], input.shape[1], axis, input.bytes.data()};
  std::vector<float> ranges(2 * job.ranges(), NAN);
  job.low = ranges.data();
  job.high = job.low + job.ranges();
  EXPECT_EQ(backend.Measure(std::array{&job}), absl::OkStatus());
  std::vector<uint32_t> bits(job.non_finite ? 0 : ranges.size());
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = ToBits(ranges[i]);
  return bits;
}

TEST_P(BackendSuite, MeasuresRangesAlongEachAxis) {
  std::mt19937_64 random(17);
  for (const DType dtype : kInputDTypes) {
    for (const auto& [rows, columns] :
         {std::pair{1, 1}, {2, 16}, {1100, 3}, {37, 128}, {5, 2077}, {2, 40'001}}) {
      HostTensor input = AwkwardMatrix(dtype, rows, columns, true, random);
      for (const Axis axis : {Axis::kTensor, Axis::kRow, Axis::kColumn}) {
        const std::vector<uint32_t> expected = MeasureOn(*CreateReferenceBackend(), input, axis);
        EXPECT_FALSE(expected.empty());
        EXPECT_EQ(MeasureOn(backend(), input, axis), expected)
            << DTypeName(dtype) << " " << rows << " x " << columns;
      }
      SetValue(input, rows - 1, columns / 2, rows % 2 == 0 ? NAN : -INFINITY);
      for (const Axis axis : {Axis::kTensor, Axis::kRow, Axis::kColumn})
        EXPECT_TRUE(MeasureOn(backend(), input, axis).empty());
    }
  }
}

}  // namespace
}  // namespace quantd::test
