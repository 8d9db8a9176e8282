// Checks kernels/format against the definitions in docs/formats.md. Every backend shares that arithmetic, so
// comparing backends cannot find a fault in it; the expected values here use none of it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "kernels/base/errors.h"
#include "kernels/format/hqq.h"
#include "kernels/format/presets.h"
#include "kernels/format/scheme_check.h"
#include "kernels/format/value_rule.h"
#include "tests/support/matrices.h"

namespace quantd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A sign, an exponent and a mantissa, as a table of the magnitudes of its finite codes.
class FloatTable {
 public:
  FloatTable(int bits, int mantissa_bits, int bias, uint32_t finite_codes) : sign_(1U << (bits - 1)) {
    for (uint32_t code = 0; code < finite_codes; ++code) {
      const auto exponent = static_cast<int>(code >> mantissa_bits);
      const double fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
      magnitudes_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                          : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  uint32_t codes() const { return 2 * sign_; }
  uint32_t finite_magnitudes() const { return magnitudes_.size(); }
  bool IsFinite(uint32_t code) const { return code % sign_ < magnitudes_.size(); }
  float Value(uint32_t code) const {
    return static_cast<float>(magnitudes_.at(code % sign_) * (code < sign_ ? 1 : -1));
  }

  // Ties go to the even code, and anything too large to the last one.
  uint32_t Nearest(float value) const {
    const double magnitude = std::abs(value);
    auto code = static_cast<uint32_t>(
        std::lower_bound(magnitudes_.begin(), magnitudes_.end() - 1, magnitude) - magnitudes_.begin());
    if (code > 0) {
      const double middle = (magnitudes_[code - 1] + magnitudes_[code]) / 2;
      if (magnitude < middle || (magnitude == middle && code % 2 == 1)) --code;
    }
    return code + (std::signbit(value) ? sign_ : 0);
  }

  float Round(float value) const { return Value(Nearest(value)); }

  // Each finite value, each midpoint of two neighbours, and the f32 on either side of those.
  std::vector<float> HardValues() const {
    std::vector<float> values;
    for (size_t code = 0; code < magnitudes_.size(); ++code) {
      const double below = magnitudes_[code == 0 ? 0 : code - 1];
      for (const double point : {magnitudes_[code], (below + magnitudes_[code]) / 2}) {
        const auto x = static_cast<float>(point);
        for (const float near : {std::nextafter(x, 0.0F), x, std::nextafter(x, INFINITY)})
          values.insert(values.end(), {near, -near});
      }
    }
    return values;
  }

 private:
  uint32_t sign_;
  std::vector<double> magnitudes_;
};

FloatTable TableOf(DType dtype) {
  return dtype == DType::kF16 ? FloatTable(16, 10, 15, 0x7C00) : FloatTable(16, 7, 127, 0x7F80);
}

FloatTable TableOf(Element element) {
  if (element == Element::kE4M3) return {8, 3, 7, 0x7F};
  return element == Element::kE5M2 ? FloatTable(8, 2, 15, 0x7C) : FloatTable(4, 1, 1, 8);
}

constexpr std::array kHalfDTypes = {DType::kBF16, DType::kF16};
constexpr std::array kFloatElements = {Element::kE4M3, Element::kE5M2, Element::kE2M1};

// Every bf16 and f16 value but NaN.
std::vector<float> SixteenBitValues() {
  std::vector<float> values = {INFINITY, -INFINITY};
  for (const DType dtype : kHalfDTypes) {
    const FloatTable table = TableOf(dtype);
    for (uint32_t code = 0; code < table.codes(); ++code) {
      if (table.IsFinite(code)) values.push_back(table.Value(code));
    }
  }
  return values;
}

// To compare with the sign of zero.
uint32_t Bits(float value) { return std::bit_cast<uint32_t>(value); }

Scheme SchemeOf(std::string_view name) { return FindPreset(name).value().scheme; }

TEST(Elements, FloatsEncodeToTheNearestCode) {
  for (const Element element : kFloatElements) {
    const FloatTable table = TableOf(element);
    for (const std::vector<float>& values : {SixteenBitValues(), table.HardValues()}) {
      for (const float value : values) {
        ASSERT_EQ(EncodeValue({.element = element}, value), table.Nearest(value)) << value;
        ASSERT_EQ(Bits(RoundToElement(TraitsOf(element), value)), Bits(table.Round(value))) << value;
      }
    }
  }
}

TEST(Elements, FloatsDecodeToTheirValuesOrNaN) {
  for (const Element element : kFloatElements) {
    const FloatTable table = TableOf(element);
    for (uint32_t code = 0; code < table.codes(); ++code) {
      const auto value = DecodeValue<float>({.element = element}, code);
      EXPECT_TRUE(table.IsFinite(code) ? Bits(value) == Bits(table.Value(code)) : std::isnan(value))
          << "code " << code << " gives " << value;
    }
  }
}

TEST(Elements, IntegersEncodeToTheNearestCodeAndBack) {
  struct Case {
    Element element;
    Packing packing;
    int least, most, bits, bias;
  };
  const std::vector<float> values = SixteenBitValues();
  for (const Case each :
       {Case{Element::kI8, Packing::kPlain, -128, 127, 8, 0},
        Case{Element::kI8, Packing::kOffset32, -128, 127, 8, 128},
        Case{Element::kI8Restricted, Packing::kPlain, -127, 127, 8, 0},
        Case{Element::kI4, Packing::kPlain, -8, 7, 8, 0}, Case{Element::kI4, Packing::kNibbles, -8, 7, 4, 0},
        Case{Element::kI4, Packing::kOffsetNibbles, -8, 7, 4, 8},
        Case{Element::kU8, Packing::kFused, 0, 255, 8, 0}, Case{Element::kU4, Packing::kFused, 0, 15, 4, 0},
        Case{Element::kU2, Packing::kFused, 0, 3, 2, 0}}) {
    const Recipe recipe = MakeRecipe({.element = each.element, .packing = each.packing}, DType::kF32);
    std::vector<int> table(each.most - each.least + 1);
    std::iota(table.begin(), table.end(), each.least);
    for (const float value : values) {
      int nearest = *std::lower_bound(table.begin(), table.end() - 1, static_cast<double>(value));
      const double middle = nearest - 0.5;
      if (nearest > each.least && (value < middle || (value == middle && nearest % 2 != 0))) --nearest;
      const uint32_t stored = static_cast<uint32_t>(nearest + each.bias) % (1U << each.bits);
      ASSERT_EQ(EncodeValue(recipe, value), stored) << value << " up to " << each.most;
      ASSERT_EQ(DecodeValue<float>(recipe, stored), nearest) << value << " up to " << each.most;
    }
  }
}

TEST(Rounding, GivesTheNearestSixteenBitValue) {
  for (const DType dtype : kHalfDTypes) {
    const FloatTable table = TableOf(dtype);
    for (const float value : table.HardValues())
      ASSERT_EQ(Bits(RoundTo(dtype, value)), Bits(table.Round(value))) << DTypeName(dtype) << " " << value;
  }
}

TEST(Rounding, OverflowsFromHalfAStepPastTheLargestValue) {
  for (const auto& [dtype, threshold] : {std::pair{DType::kF16, 65520.0F}, {DType::kBF16, 0x1.FFp127F}}) {
    const FloatTable table = TableOf(dtype);
    for (const float sign : {1.0F, -1.0F}) {
      EXPECT_EQ(RoundTo(dtype, sign * std::nextafter(threshold, 0.0F)),
                sign * table.Value(table.finite_magnitudes() - 1));
      for (const float value : {threshold, 0x1.FFFFFEp127F, INFINITY})
        EXPECT_EQ(RoundTo(dtype, sign * value), sign * INFINITY) << value;
    }
  }
}

TEST(Storage, KeepsEverySixteenBitValue) {
  for (const DType dtype : kHalfDTypes) {
    const FloatTable table = TableOf(dtype);
    for (uint32_t code = 0; code < table.codes(); ++code) {
      const auto value = FromStorage<float>(dtype, code);
      if (table.IsFinite(code)) {
        ASSERT_EQ(Bits(value), Bits(table.Value(code))) << code;
      } else if (code % 0x8000 == table.finite_magnitudes()) {
        ASSERT_EQ(value, code < 0x8000 ? INFINITY : -INFINITY);
      } else {
        ASSERT_TRUE(std::isnan(value)) << code;
        continue;
      }
      ASSERT_EQ(ToStorage(dtype, value), code);
    }
  }
}

TEST(Storage, E8M0HoldsPowersOfTwo) {
  for (uint32_t code = 0; code < 255; ++code) {
    const float power = std::ldexp(1.0F, static_cast<int>(code) - 127);
    EXPECT_EQ(ScaleFromStorage<float>(DType::kF8E8M0, code), power);
    EXPECT_EQ(ScaleToStorage(DType::kF8E8M0, power), code);
  }
  EXPECT_FALSE(std::isfinite(ScaleFromStorage<float>(DType::kF8E8M0, 255)));
}

TEST(Hqq, ThePowerIsCorrectlyRounded) {
  // An odd stride meets every exponent with other mantissas.
  for (uint32_t bits = Bits(0x1p-126F); bits < Bits(INFINITY); bits += 9973) {
    const auto x = std::bit_cast<float>(bits);
    ASSERT_EQ(HqqPower(x), static_cast<float>(std::pow(static_cast<long double>(x), -0.3F))) << x;
  }
}

float MeanAsDefined(const std::vector<float>& values) {
  const int64_t vectors = std::ssize(values) / 32;
  const auto r =
      static_cast<int64_t>(std::exp2(std::max(4.0, std::floor(std::ceil(std::log2(vectors)) / 4))));
  std::array<float, 32> c{};
  for (int lane = 0; lane < 32; ++lane) {
    std::array<float, 4> a{};
    for (int64_t taken = 1; taken <= vectors; ++taken) {
      a[0] += values[(taken - 1) * 32 + lane];
      if (taken % r == 0) a[1] += std::exchange(a[0], 0.0F);
      if (taken % (r * r) == 0) a[2] += std::exchange(a[1], 0.0F);
      if (taken % (r * r * r) == 0) a[3] += std::exchange(a[2], 0.0F);
    }
    c[lane] = ((a[0] + a[1]) + a[2]) + a[3];
  }
  float sum = 0;
  for (int l = 0; l < 8; ++l) sum += ((c[l] + c[l + 8]) + c[l + 16]) + c[l + 24];
  return sum / static_cast<float>(values.size());
}

TEST(Hqq, TheMeanAddsInPyTorchsOrder) {
  std::mt19937_64 random(1);
  // Around each level's carry, and past 2^19 vectors, where the chunks grow.
  for (const int64_t vectors : {1, 2, 15, 16, 17, 255, 256, 257, 4095, 4096, 4097, 8500, (1 << 19) + 1}) {
    // Terms that cancel make the sum depend on the order.
    std::vector<float> values(vectors * 32);
    for (float& value : values) value = static_cast<float>(static_cast<int32_t>(random()));
    OrderedMean mean(std::ssize(values));
    const size_t chunk = mean.chunk_rows() * 32;
    for (size_t start = 0; start < values.size(); start += chunk) {
      std::array<float, 32> lanes{};
      for (size_t i = start; i < std::min(start + chunk, values.size()); ++i) lanes[i % 32] += values[i];
      mean.AddChunk(lanes.data());
    }
    EXPECT_EQ(mean.Finish(), MeanAsDefined(values)) << vectors << " vectors";
  }
}

TEST(Rules, RceilRoundsTheLogarithmToF32BeforeItsCeiling) {
  for (const auto& [name, qmax] : {std::pair{"mxfp4-rceil", 6.0F}, {"mxfp8-rceil", 448.0F}}) {
    const Recipe recipe = MakeRecipe(SchemeOf(name), DType::kF32);
    for (int power = -135; std::isfinite(std::ldexp(qmax, power)); ++power) {
      // An f32 near 127 hides an excess of up to 44 steps.
      for (int step = -4; step <= 128; ++step) {
        const auto amax = std::bit_cast<float>(Bits(std::ldexp(qmax, power)) + step);
        const auto logarithm = static_cast<float>(std::log2(static_cast<long double>(amax / qmax)));
        const int expected = std::clamp(static_cast<int>(std::ceil(logarithm)), -127, 127);
        ASSERT_EQ(ComputeBlockScale(recipe, 0.0F, amax, 1).scale, std::ldexp(1.0F, expected))
            << name << ", " << step << " steps from 2^" << power;
      }
    }
  }
}

TEST(Additions, Fp8BlockPow2TakesTheLeastPowerOfTwoThatHoldsTheTile) {
  constexpr int64_t kRows = 130;
  constexpr int64_t kColumns = 300;
  // A power of two exactly, the next f32, an ordinary tile, one under the floor, zeros, and a huge one.
  const std::array largest = {448.0F, std::nextafter(448.0F, INFINITY), 0.3F, 1e-6F, 0.0F, 3e38F};
  const std::array scales = {1.0F, 2.0F, 0x1p-10F, 0x1p-22F, 0x1p-22F, 0x1p120F};
  const FloatTable e4m3 = TableOf(Element::kE4M3);
  std::mt19937_64 random(1);
  std::vector<float> values;
  HostTensor codes{DType::kF8E4M3, {kRows, kColumns}};
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t column = 0; column < kColumns; ++column) {
      const int64_t tile = row / 128 * 3 + column / 128;
      const bool extreme = row % 128 == 1 && column % 128 == 7;
      values.push_back(largest[tile] * (extreme ? -1 : std::uniform_real_distribution<float>(-1, 1)(random)));
      codes.bytes.push_back(static_cast<std::byte>(e4m3.Nearest(values.back() / scales[tile])));
    }
  }
  EXPECT_EQ(Difference(QuantizeOn(*CreateReferenceBackend(), "fp8-block-pow2",
                                  MakeMatrix(DType::kF32, kColumns, values)),
                       TensorMap{{"data", codes}, {"scale", MakeMatrix(DType::kF32, 3, scales)}}),
            "");
}

TEST(Additions, ARegroupedPresetChangesOnlyTheBlock) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kColumns = 96;
  const FloatTable bf16 = TableOf(DType::kBF16);
  std::mt19937_64 random(1);
  const HostTensor input = NormalMatrix(DType::kBF16, kRows, kColumns, random);
  const std::vector<float> values = ToFloats(input);
  for (const auto& [name, width] :
       {std::pair{"ct-W4A16-g32", 32}, {"ct-W4A16-g48", 48}, {"ct-W4A16-row", 96}}) {
    std::vector<float> scales;
    HostTensor codes{DType::kI32, {kRows, kColumns / 8}, std::vector<std::byte>(values.size() / 2)};
    for (size_t start = 0; start < values.size(); start += width) {
      float amax = 0;
      for (size_t i = start; i < start + width; ++i) amax = std::max(amax, std::abs(values[i]));
      scales.push_back(bf16.Round(amax / 7.5F));
      for (size_t i = start; i < start + width; ++i) {
        const float code = std::clamp(std::nearbyint(bf16.Round(values[i] / scales.back())), -8.0F, 7.0F);
        codes.bytes[i / 2] |= static_cast<std::byte>(static_cast<int>(code + 8) << (i % 2 * 4));
      }
    }
    const TensorMap expected = {{"data", codes},
                                {"scale", MakeMatrix(DType::kBF16, kColumns / width, scales)}};
    EXPECT_EQ(Difference(QuantizeOn(*CreateReferenceBackend(), name, input), expected), "") << name;
  }
}

TEST(Presets, EachIsAcceptedAndHasANameOfItsOwnInAnyCase) {
  std::set<std::string> names;
  for (const Preset& preset : AllPresets()) {
    EXPECT_EQ(CheckScheme(preset.scheme), absl::OkStatus()) << preset.name;
    const std::string lower = absl::AsciiStrToLower(preset.name);
    EXPECT_TRUE(names.insert(lower).second) << preset.name;
    for (const std::string& name : {preset.name, lower, absl::AsciiStrToUpper(preset.name)}) {
      const absl::StatusOr<Preset> found = FindPreset(name);
      ASSERT_TRUE(found.ok()) << found.status();
      EXPECT_EQ(found->name, preset.name);
      EXPECT_TRUE(found->scheme == preset.scheme) << name;
    }
  }
}

TEST(Presets, ThePrefixCtIsOptionalButAFullNameWins) {
  for (const auto& [given, canonical] : {std::pair{"w4a16", "ct-W4A16"},
                                         {"FP8_dynamic", "ct-FP8_DYNAMIC"},
                                         {"W4A16_asym-G64", "ct-W4A16_ASYM-g64"},
                                         {"W4A16-g128", "ct-W4A16"},
                                         {"W8A8-row", "ct-W8A8"},
                                         {"MXFP4", "mxfp4"},
                                         {"NVFP4", "nvfp4"}}) {
    EXPECT_EQ(FindPreset(given).value().name, canonical);
  }
}

TEST(Presets, FamiliesTakeSizesThatAreNotListed) {
  for (const auto& [name, block] : {std::pair{"int8-g1", Block{1, 1, true}},
                                    {"int4-g77-asym-static", {1, 77, true}},
                                    {"fp8-g1099511627776", {1, int64_t{1} << 40, true}},
                                    {"mxfp4-g5", {1, 5, true}},
                                    {"ct-W8A8-g16", {1, 16}},
                                    {"ct-W4A8-row", {1, Block::kWhole}},
                                    {"hqq-2-96", {1, 96}},
                                    {"gemlite-16-4-1024", {1, 1024}},
                                    {"gemlite-8-8-None", {1, Block::kWhole}}}) {
    const Preset preset = FindPreset(name).value();
    EXPECT_EQ(preset.name, name);
    EXPECT_TRUE(preset.scheme.block == block) << name;
    EXPECT_EQ(CheckScheme(preset.scheme), absl::OkStatus()) << name;
  }
}

TEST(Presets, NearMissesAreRefused) {
  for (const char* name : {"",
                           "int8",
                           "int8-g0",
                           "int8-g032",
                           "int8-g+32",
                           "int8-g 32",
                           "int8-g1099511627777",
                           "int8-row-",
                           "int8-row-static-asym",
                           "fp8-row-asym",
                           "mxfp4-g",
                           "int4wo-48",
                           "ct-W4A16-g24",
                           "ct-FP8-g32",
                           "ct-ct-W4A16",
                           "hqq-3-64",
                           "hqq-4-48",
                           "gemlite-32-4-96",
                           "gemlite-32-8-64",
                           "gemlite-64-4-64"}) {
    EXPECT_EQ(ReasonName(FindPreset(name).status()), "UNKNOWN_SCHEME") << name;
  }
}

TEST(Presets, ARefusalSuggestsTheNearestName) {
  for (const auto& [given, nearest] : {std::pair{"int4wo64", "int4wo-64"},
                                       {"fp8dq-per-row", "fp8dq-per_row"},
                                       {"W4A16_ASIM", "ct-W4A16_ASYM"},
                                       {"int8-colum", "int8-column"}}) {
    EXPECT_THAT(std::string(FindPreset(given).status().message()),
                HasSubstr(std::string("the nearest is ") + nearest + "."));
  }
}

template <class Field>
std::string ProblemWith(std::string_view preset, Field Scheme::* field, Field value) {
  Scheme scheme = SchemeOf(preset);
  scheme.*field = value;
  const absl::Status status = CheckScheme(scheme);
  EXPECT_EQ(ReasonName(status), "INVALID_SCHEME");
  return std::string(status.message());
}

TEST(CheckScheme, NamesTheFieldItsValueAndWhatWouldDo) {
  EXPECT_EQ(ProblemWith("mxfp8", &Scheme::element, Element::kI8),
            "in the scheme, the element is i8, but rule pow2-floor needs e4m3 or e5m2 or e2m1");
  EXPECT_THAT(ProblemWith("int8wo", &Scheme::packing, Packing::kNibbles),
              HasSubstr("the element is i8, but packing nibbles needs i4 or u4 or e2m1"));
  EXPECT_THAT(ProblemWith("emb-int4", &Scheme::block, Block{1, 32}),
              HasSubstr("the block is group, but packing fused needs row"));
  EXPECT_THAT(ProblemWith("int8wo", &Scheme::guard, Guard{}),
              HasSubstr("the guard is none, but rule absmax needs floor or"));
  EXPECT_THAT(ProblemWith("int8wo", &Scheme::zero, Zero::kMid),
              HasSubstr("the zero is mid, but rule absmax needs none"));
  EXPECT_THAT(ProblemWith("fp8-block", &Scheme::scale_math, Precision::kInput),
              HasSubstr("scale_math is input, but rule inverse needs f32"));
  EXPECT_THAT(ProblemWith("nvfp4", &Scheme::scale_storage, Precision::kE8M0),
              HasSubstr("scale_storage is e8m0, but rule two-level needs e4m3"));
  EXPECT_THAT(ProblemWith("int8-row-asym", &Scheme::element_math, Precision::kInput),
              HasSubstr("element_math is input, but zero offset needs f32"));
  EXPECT_THAT(ProblemWith("hqq-4-64", &Scheme::apply, Apply::kDivide),
              HasSubstr("apply is divide, but rule hqq-lib needs multiply"));
}

TEST(CheckScheme, RefusesOtherBlocks) {
  for (const Block block : {Block{1, -1}, Block{2, Block::kWhole}, Block{Block::kWhole, 2}, Block{128, 128},
                            Block{24, 128, true}, Block{128, 144, true}, Block{1, kMaxGroupColumns + 1}}) {
    EXPECT_THAT(ProblemWith("fp8-row", &Scheme::block, block), HasSubstr("it must be a row (1 x 0)"));
  }
  EXPECT_THAT(ProblemWith("hqq-4-64", &Scheme::block, Block{1, 48}),
              HasSubstr("a group has 48 values, but rule hqq-lib needs a multiple of 32"));
}

TEST(CheckScheme, BoundsTheGuardsValue) {
  using enum Guard::Kind;
  for (const float value : {0.0F, -1.0F, 0x1p-25F, 0x1p16F, NAN})
    EXPECT_THAT(ProblemWith("int8wo", &Scheme::guard, Guard{kFloor, value}), HasSubstr("from 2^-24 to 2^15"));
  EXPECT_THAT(ProblemWith("nvfp4", &Scheme::guard, Guard{kFloor, 449}), HasSubstr("from 2^-9 to 448"));
  EXPECT_THAT(ProblemWith("ct-MXFP4", &Scheme::guard, Guard{kZeroToValue, 2}), HasSubstr("must be 1 for"));
  EXPECT_THAT(ProblemWith("ct-W8A8", &Scheme::guard, Guard{kZeroToEpsilon, 1}), HasSubstr("must be 0 for"));
}

absl::StatusOr<Layout> LayoutFor(std::string_view preset, const std::vector<int64_t>& shape) {
  return Layout::Create(SchemeOf(preset), DType::kBF16, shape);
}

TEST(Layout, RefusesWhatIsNotAMatrixOfFloats) {
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{}, {8}, {2, 2, 8}, {8, 0}, {-1, 8}, {8, -8}})
    EXPECT_EQ(ReasonName(LayoutFor("int8wo", shape).status()), "INVALID_SHAPE");
  EXPECT_EQ(ReasonName(Layout::Create(SchemeOf("int8wo"), DType::kF64, std::vector<int64_t>{8, 8}).status()),
            "UNSUPPORTED_DTYPE");
}

TEST(Layout, RefusesSizesThatOverflow) {
  constexpr int64_t kLargest = int64_t{1} << 55;
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{kLargest + 1, 1},
                                            {int64_t{1} << 32, int64_t{1} << 32},
                                            {INT64_MAX, INT64_MAX},
                                            {0, INT64_MAX}}) {
    EXPECT_EQ(ReasonName(LayoutFor("int8wo", shape).status()), "SIZE_OVERFLOW");
  }
  // The most that any scheme stores for a value: a byte, a scale and a zero.
  EXPECT_EQ(LayoutFor("int8-g1-asym", {kLargest, 1}).value().output_bytes(), 9 * kLargest);
}

TEST(Layout, NamesTheWidthThatWouldDo) {
  for (const auto& [preset, multiple] : {std::pair{"int4wo-64", 64},
                                         {"int4-g7", 2},
                                         {"nvfp4", 16},
                                         {"emb-int8", 2},
                                         {"emb-int2", 8},
                                         {"ct-W8A16-row", 4},
                                         {"ct-W4A16-row", 8},
                                         {"gemlite-8-4-None", 32}}) {
    const absl::Status status = LayoutFor(preset, {4, multiple * 3 / 2}).status();
    EXPECT_EQ(ReasonName(status), "INDIVISIBLE_SHAPE") << preset;
    EXPECT_THAT(std::string(status.message()),
                testing::EndsWith("a multiple of " + std::to_string(multiple)));
    EXPECT_TRUE(LayoutFor(preset, {4, multiple}).ok()) << preset;
  }
}

TEST(Layout, NoRowsGiveEmptyPartsUnlessAScaleSpansThem) {
  for (const char* preset : {"int8wo", "int4wo-64", "emb-int4", "fp8-block", "ct-W4A16_ASYM", "hqq-4-64"})
    EXPECT_EQ(LayoutFor(preset, {0, 128}).value().output_bytes(), 0) << preset;
  EXPECT_THAT(LayoutFor("int4wo-64", {0, 128}).value().parts()[Layout::kScale].shape, ElementsAre(2, 0, 2));
  for (const char* preset : {"fp8dq-per_tensor", "int8-column", "int8-tensor-static", "nvfp4", "ct-NVFP4"}) {
    const absl::Status status = LayoutFor(preset, {0, 128}).status();
    EXPECT_EQ(ReasonName(status), "INVALID_SHAPE") << preset;
    EXPECT_THAT(std::string(status.message()), HasSubstr("has no rows"));
  }
}

}  // namespace
}  // namespace quantd::test
