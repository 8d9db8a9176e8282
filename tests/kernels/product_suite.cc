#include "tests/kernels/product_suite.h"

#include <cmath>
#include <deque>

#include "kernels/base/errors.h"
#include "kernels/format/presets.h"
#include "tests/support/goldens.h"

namespace quantd::test {
namespace {

// Small numbers are as likely as large ones, since edges are where kernels go wrong.
int64_t AwkwardSize(int64_t most, std::mt19937_64& random) {
  const int64_t limit = random() % 3 == 0 ? std::min<int64_t>(most, 9) : most;
  return 1 + static_cast<int64_t>(random() % limit);
}

DType AnyDType(std::mt19937_64& random) { return kInputDTypes[random() % kInputDTypes.size()]; }

// Rows and stretches of columns differ in size and centre, so that a misplaced scale or zero shows.
HostTensor UnevenMatrix(DType dtype, int64_t rows, int64_t columns, std::mt19937_64& random) {
  std::normal_distribution<float> normal;
  std::vector<float> values;
  float size = 1;
  float centre = 0;
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (i % columns % 32 == 0) {
      size = std::ldexp(1.0F, -static_cast<int>(random() % 4));
      centre = normal(random) / 2;
    }
    values.push_back((normal(random) + centre) * size);
  }
  return MakeMatrix(dtype, columns, values);
}

HostTensor ConstantMatrix(DType dtype, int64_t rows, int64_t columns, float value) {
  return MakeMatrix(dtype, columns, std::vector<float>(rows * columns, value));
}

std::vector<float> AnyBias(int64_t outputs, std::mt19937_64& random) {
  return ToFloats(UnevenMatrix(DType::kF32, 1, outputs, random));
}

// What TensorCast's actions resolve to, in each granularity, symmetric or not, static or dynamic.
std::vector<LayerKind> TensorCastLayers() {
  std::vector<LayerKind> kinds;
  for (const std::string block : {"-tensor", "-row", "-g64"}) {
    for (const std::string& weights :
         {"int8" + block, "int8" + block + "-asym", "int4" + block, "int4" + block + "-asym"}) {
      kinds.push_back({weights});
      for (const char* activations : {"int8-tensor", "int8-row", "int8-g64", "int8-row-asym", "int8-g64-asym",
                                      "int8-tensor-static", "int8-row-static", "int8-tensor-asym-static"}) {
        kinds.push_back({weights, activations});
      }
    }
    for (const char* activations : {"fp8-tensor", "fp8-row", "fp8-g64", "fp8-tensor-static"}) {
      kinds.push_back({"fp8" + block, activations});
    }
  }
  kinds.insert(kinds.end(), {{"int8-row-asym-static", "int8-tensor-asym-static"},
                             {"fp8-tensor-static", "fp8-row"},
                             {"mxfp4-g32", "mxfp4-g32"},
                             {"mxfp4-g64", "mxfp4-g64"}});
  return kinds;
}

}  // namespace

std::vector<LayerKind> TypicalLayers() {
  return {{"int8dq"},
          {"int8wo"},
          {"int4wo-32"},
          {"fp8dq-per_tensor"},
          {"fp8-block"},
          {"gemlite-32-4-None"},
          {"ct-W4A16_ASYM"},
          {"ct-W8A8"},
          {"ct-W8A16"},
          {"nvfp4"},
          {"mxfp8"},
          {"int8-tensor", "int8-tensor"},
          {"int4-g128-asym", "int8-row-asym"},
          {"int4-g128"},
          {"emb-fp16"}};
}

void ProductSuite::SetUp() {
  absl::StatusOr<std::unique_ptr<Backend>> created = GetParam().create();
  if (ReasonName(created.status()) == "DEVICE_UNAVAILABLE") GTEST_SKIP() << created.status().message();
  ASSERT_TRUE(created.ok()) << created.status();
  backend_ = *std::move(created);
}

void ProductSuite::PackAndRun(const Layer& layer, std::span<LinearJob* const> jobs) {
  const absl::StatusOr<std::unique_ptr<PackedWeights>> packed = backend().Pack(layer.weights());
  ASSERT_EQ(packed.status(), absl::OkStatus());
  ASSERT_EQ(backend().Linear(**packed, jobs), absl::OkStatus());
}

void ProductSuite::ExpectTrueSums(const Layer& layer, const HostTensor& input, const LinearOptions& options) {
  OwnedLinearJob job(layer, input, options);
  PackAndRun(layer, std::array{job.job()});
  EXPECT_EQ(job.DifferenceFromTrueSums(GetParam().extra_error(layer.weights())), "");
}

void ProductSuite::Sweep(const std::vector<LayerKind>& kinds, int rounds, uint64_t seed) {
  const ProductBackend& limits = GetParam();
  for (size_t i = 0; i < kinds.size() * rounds; i += limits.sweep_stride) {
    std::mt19937_64 random(seed << 32 | i);
    const LayerKind& kind = kinds[i % kinds.size()];
    const DType dtype = kInputDTypes[(i % kinds.size() + i / kinds.size()) % kInputDTypes.size()];
    SCOPED_TRACE(kind.Name() + " from " + std::string(DTypeName(dtype)));
    const int64_t outputs = AwkwardSize(limits.max_outputs, random);
    const int64_t columns = kind.WidthFrom(AwkwardSize(limits.max_columns, random));
    const Layer layer(kind, UnevenMatrix(dtype, outputs, columns, random));

    LinearOptions options;
    if (random() % 2 == 0) options.bias = AnyBias(outputs, random);
    if (random() % 2 == 0) options.output_dtype = AnyDType(random);
    const DType input_dtype = TakesAnyInput(layer.weights().product) ? AnyDType(random) : dtype;
    const int64_t rows = AwkwardSize(limits.max_rows, random);
    ExpectTrueSums(layer, UnevenMatrix(input_dtype, rows, columns, random), options);
  }
}

namespace {

TEST_P(ProductSuite, MatchesTheLinearGoldens) {
  ASSERT_EQ(LinearGoldens().size(), 136);
  for (const LinearGolden& golden : LinearGoldens()) {
    const Layer layer({golden.preset, golden.activation_preset}, golden.weight, golden.weight_scales);
    OwnedLinearJob job(layer, golden.x, {.bias = ToFloats(golden.bias), .given = golden.x_scales});
    PackAndRun(layer, std::array{job.job()});
    EXPECT_EQ(DifferenceFromGolden(job.Result(), golden), "") << golden.name;
  }
}

TEST_P(ProductSuite, SweepsEveryPresetInEveryDType) {
  std::vector<LayerKind> kinds;
  for (const Preset& preset : AllPresets()) {
    kinds.push_back({preset.name});
    if (!PairedActivations(preset.name).empty())
      kinds.push_back({.weights = preset.name, .weight_only = true});
  }
  Sweep(kinds, /*rounds=*/3, /*seed=*/1);
}

TEST_P(ProductSuite, SweepsEveryTensorCastAction) { Sweep(TensorCastLayers(), /*rounds=*/1, /*seed=*/2); }

TEST_P(ProductSuite, SweepsTypicalLayersOverManyShapes) { Sweep(TypicalLayers(), /*rounds=*/9, /*seed=*/3); }

TEST_P(ProductSuite, SweepsOddGroupsAndMixedSides) {
  Sweep({{"int8-g1"},
         {"int8-g7", "int8-g7"},
         {"int4-g33-asym"},
         {"int4-g6", "int8-g10-asym"},
         {"fp8-g24", "fp8-g40"},
         {"mxfp4-g6", "mxfp4-g6"},
         {"int8-g48", "int8-g32"},
         {"int8-g32-asym", "int8-g96-asym"},
         {"int4-g16", "int4-g16-asym"},
         {"int8-row", "int8-column"},
         {"int8-column-asym", "int8-row"},
         {"int8-row", "fp8-row"},
         {"fp8-row", "int8-row-asym"},
         {"int8-g1000", "int8-g2000"},
         {"int8-row", "emb-int8"},
         {"emb-int4", "int8-row"},
         {"emb-fp32", "int8-row"},
         {"int8wo", "int8-row"},
         {"int4wo-64", "int8dq.act"},
         {"hqq-4-32", "fp8-tensor"},
         {"ct-W4A16-g48"},
         {"ct-W4A8-g16"},
         {"ct-NVFP4A16", "nvfp4"},
         {"int4-row", "mxfp8"}},
        /*rounds=*/3, /*seed=*/4);
}

TEST_P(ProductSuite, WritesTheLastRowsOfEveryTile) {
  std::mt19937_64 random(5);
  for (const char* preset : {"int4wo-128", "int8wo", "int8dq"}) {
    SCOPED_TRACE(preset);
    const Layer layer({preset}, UnevenMatrix(DType::kBF16, 72, 4096, random));
    for (const int64_t rows : {1, 17, 49, 65})
      ExpectTrueSums(layer, UnevenMatrix(DType::kBF16, rows, 4096, random));
  }
}

TEST_P(ProductSuite, LargeActivationsDoNotOverflowAnF16Sum) {
  std::vector<float> weights(8 * 32);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = 0.01F + static_cast<float>(i % 13) * 1e-4F;
  for (const char* preset : {"int4-g32-asym", "int4wo-32", "gemlite-32-4-32", "ct-W4A16_ASYM-g32"}) {
    SCOPED_TRACE(preset);
    const Layer layer({preset}, MakeMatrix(DType::kF16, 32, weights));
    ExpectTrueSums(layer, ConstantMatrix(DType::kF16, 1, 32, 3000));
  }
}

TEST_P(ProductSuite, IntegerSumsDoNotSaturate) {
  // An offset of -128 makes the activations' codes stand for 0 to 255.
  const auto sum_of = [&](const HostTensor& x, float x_offset, const HostTensor& w) {
    const Layer layer({"int8-tensor-static", "int8-tensor-asym-static"}, w, {.scales = {1}});
    OwnedLinearJob job(layer, x, {.given = {{1}, {x_offset}}});
    PackAndRun(layer, std::array{job.job()});
    return ToFloats(job.Result().value());
  };
  EXPECT_EQ(sum_of(MakeMatrix(DType::kF32, 2, std::array{211.0F, 171.0F}), -128,
                   MakeMatrix(DType::kF32, 2, std::array{71.0F, 107.0F})),
            std::vector<float>{33278});

  constexpr int64_t kWidth = 4096;
  for (const float x : {-128.0F, 127.0F}) {
    for (const float w : {-128.0F, 127.0F}) {
      for (const int64_t rows : {1, 9}) {
        EXPECT_EQ(sum_of(ConstantMatrix(DType::kF32, rows, kWidth, x), 0,
                         ConstantMatrix(DType::kF32, 3, kWidth, w)),
                  std::vector<float>(rows * 3, x * w * kWidth));
      }
    }
  }
  const Layer layer({"int8dq"}, ConstantMatrix(DType::kF32, 3, kWidth, -1));
  ExpectTrueSums(layer, ConstantMatrix(DType::kF32, 2, kWidth, 1));
}

// Some instruction sets add these in 16 bits for a while.
TEST_P(ProductSuite, SumsOfNibblesDoNotOverflow) {
  constexpr int64_t kWidth = 1000;
  for (const float w : {-8.0F, 7.0F}) {
    const Layer layer({"int4-tensor-static", "int8-tensor-static"}, ConstantMatrix(DType::kF32, 3, kWidth, w),
                      {.scales = {1}});
    for (const float x : {-128.0F, 127.0F}) {
      for (const int64_t rows : {1, 9}) {
        const HostTensor input = ConstantMatrix(DType::kF32, rows, kWidth, x);
        OwnedLinearJob job(layer, input, {.given = {.scales = {1}}});
        PackAndRun(layer, std::array{job.job()});
        EXPECT_EQ(ToFloats(job.Result().value()), std::vector<float>(rows * 3, x * w * kWidth));
      }
    }
  }
}

TEST_P(ProductSuite, SumsTheLongestRowsThatAnInt32Holds) {
  constexpr int64_t kWidth = 131'071;
  for (const LayerKind& kind :
       {LayerKind{"int8dq"}, {"int8-row", "int8-row"}, {"int8-row-asym", "int8-row-asym"}}) {
    SCOPED_TRACE(kind.Name());
    const Layer layer(kind, ConstantMatrix(DType::kF32, 2, kWidth, -1));
    ExpectTrueSums(layer, ConstantMatrix(DType::kF32, 1, kWidth, -1));
    ExpectTrueSums(layer, ConstantMatrix(DType::kF32, 1, kWidth, 1));
  }
}

TEST_P(ProductSuite, AGivenRangeReplacesTheInputsOwn) {
  std::mt19937_64 random(6);
  for (const LayerKind& kind : {LayerKind{"ct-FP8"}, {"ct-NVFP4"}, {"int8-row", "int8-tensor-asym"}}) {
    SCOPED_TRACE(kind.Name());
    const Layer layer(kind, UnevenMatrix(DType::kF32, 20, 64, random));
    ExpectTrueSums(layer, UnevenMatrix(DType::kF32, 5, 64, random), {.range = {-0.25F, 0.5F}});
  }
}

TEST_P(ProductSuite, AJobDoesNotDependOnItsBatch) {
  std::mt19937_64 random(7);
  const std::vector<LayerKind> kinds = TypicalLayers();
  for (size_t i = 0; i < kinds.size(); i += GetParam().sweep_stride) {
    SCOPED_TRACE(kinds[i].Name());
    const int64_t outputs = std::min<int64_t>(70, GetParam().max_outputs);
    const int64_t columns = kinds[i].WidthFrom(GetParam().max_columns);
    const Layer layer(kinds[i], UnevenMatrix(DType::kBF16, outputs, columns, random));

    // They differ in all that jobs can, and one is a thousand times larger than the rest.
    std::deque<OwnedLinearJob> alone;
    std::deque<OwnedLinearJob> together;
    std::vector<LinearJob*> batch;
    for (const int64_t rows : {int64_t{1}, int64_t{3}, int64_t{1}, GetParam().max_rows / 2, int64_t{2}}) {
      const DType dtype = TakesAnyInput(layer.weights().product) ? AnyDType(random) : DType::kBF16;
      HostTensor input = UnevenMatrix(dtype, rows, columns, random);
      if (rows == 3) SetValue(input, 1, 0, 1000);
      LinearOptions options{.output_dtype = rows == 2 ? DType::kF16 : DType::kF32};
      if (batch.size() % 2 == 0) options.bias = AnyBias(outputs, random);
      PackAndRun(layer, std::array{alone.emplace_back(layer, input, options).job()});
      batch.push_back(together.emplace_back(layer, input, options).job());
    }
    PackAndRun(layer, batch);
    for (size_t j = 0; j < batch.size(); ++j) {
      EXPECT_EQ(together[j].DifferenceFromTrueSums(GetParam().extra_error(layer.weights())), "");
      if (!GetParam().same_bits_in_any_batch) continue;
      EXPECT_EQ(OutputDifference(together[j].Result(), alone[j].Result()), "") << "job " << j;
    }
  }
}

TEST_P(ProductSuite, AJobWithBadValuesFailsAlone) {
  std::mt19937_64 random(8);
  for (const LayerKind& kind :
       {LayerKind{"int8dq"}, {"fp8dq-per_tensor"}, {"mxfp4"}, {"int4-g128", "int8-g128"}}) {
    SCOPED_TRACE(kind.Name());
    const Layer layer(kind, UnevenMatrix(DType::kF16, 20, 128, random));
    HostTensor bad = UnevenMatrix(DType::kF16, 3, 128, random);
    SetValue(bad, 2, 77, INFINITY);
    OwnedLinearJob before(layer, UnevenMatrix(DType::kF16, 2, 128, random));
    OwnedLinearJob refused(layer, bad);
    OwnedLinearJob after(layer, UnevenMatrix(DType::kF16, 1, 128, random));
    PackAndRun(layer, std::array{before.job(), refused.job(), after.job()});
    EXPECT_TRUE(refused.job()->faults.non_finite);
    EXPECT_EQ(before.DifferenceFromTrueSums(GetParam().extra_error(layer.weights())), "");
    EXPECT_EQ(after.DifferenceFromTrueSums(GetParam().extra_error(layer.weights())), "");

    refused.job()->faults = {};
    PackAndRun(layer, std::array{refused.job()});
    EXPECT_TRUE(refused.job()->faults.non_finite);
  }
}

TEST_P(ProductSuite, NanInAnInputThatIsNotQuantizedStaysInItsRow) {
  std::mt19937_64 random(9);
  for (const char* preset : {"int8wo", "int4wo-32", "int4-g128"}) {
    for (const DType dtype : kInputDTypes) {
      SCOPED_TRACE(preset);
      const Layer layer({preset}, UnevenMatrix(dtype, 19, 96, random));
      HostTensor input = UnevenMatrix(dtype, 4, 96, random);
      SetValue(input, 2, 0, NAN);
      ExpectTrueSums(layer, input);
    }
  }
}

TEST_P(ProductSuite, WeightsOutliveTheirPartsAndServeManyCalls) {
  const auto make = [] {
    std::mt19937_64 random(10);
    return std::make_unique<Layer>(LayerKind{"int4wo-32"}, UnevenMatrix(DType::kBF16, 40, 96, random));
  };
  const std::unique_ptr<PackedWeights> packed = backend().Pack(make()->weights()).value();
  const std::unique_ptr<Layer> layer = make();
  const Weights& weights = layer->weights();
  EXPECT_GE(backend().PackedBytes(weights.layout, weights.product), weights.layout.parts()[0].bytes());

  std::mt19937_64 random(11);
  for (const int64_t rows : {20, 1, 7}) {
    OwnedLinearJob job(*layer, UnevenMatrix(DType::kBF16, rows, 96, random));
    ASSERT_EQ(backend().Linear(*packed, std::array{job.job()}), absl::OkStatus());
    EXPECT_EQ(job.DifferenceFromTrueSums(GetParam().extra_error(weights)), "");
    if (rows == 1) backend().ReleaseScratch();
  }
}

}  // namespace
}  // namespace quantd::test
