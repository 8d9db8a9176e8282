// The sizes at which a kernel, or the choice of one, changes course.
#include "kernels/cuda/device/kernels.h"

#include <cmath>
#include <string>
#include <vector>

#include "kernels/base/errors.h"
#include "tests/kernels/cuda/gpu_test.h"

namespace quantd::test {
namespace {

using cuda::kCastBytes;
using cuda::kHeldBytes;
using cuda::kMaxPanelBytes;
using cuda::kPatchRows;
using cuda::kPatchWholeBlocks;
using cuda::kRangeBandRows;
using cuda::kSegmentValues;
using cuda::kWindowBytes;

class KernelsTest : public GpuTest {
 protected:
  std::mt19937_64& random() { return random_; }

  // Row i has its peak at column peaks[i], so a kernel that overlooks that column gets the row wrong.
  HostTensor MatrixWithPeaks(DType dtype, int64_t columns, const std::vector<int64_t>& peaks) {
    HostTensor matrix = NormalMatrix(dtype, std::ssize(peaks), columns, random_);
    for (int64_t row = 0; row < std::ssize(peaks); ++row) SetValue(matrix, row, peaks[row], 0.5F);
    return matrix;
  }

  void ExpectReferenceRoundTrip(std::string_view preset, const HostTensor& input) {
    ExpectReferenceResult(preset, input);
    const Layout layout = LayoutOf(preset, input);
    const TensorMap parts = QuantizeOn(*CreateReferenceBackend(), preset, input).value();
    EXPECT_EQ(Difference(DequantizeOn(backend(), layout, parts, input.dtype),
                         DequantizeOn(*CreateReferenceBackend(), layout, parts, input.dtype)),
              "")
        << preset;
  }

  void ExpectReferenceErrors(std::string_view preset, const HostTensor& input) {
    SCOPED_TRACE(preset);
    OwnedJob actual(LayoutOf(preset, input), input);
    OwnedJob expected(LayoutOf(preset, input), input);
    actual.job()->wants_errors = expected.job()->wants_errors = true;
    ASSERT_EQ(backend().Quantize(std::array{actual.job()}), absl::OkStatus());
    ASSERT_EQ(CreateReferenceBackend()->Quantize(std::array{expected.job()}), absl::OkStatus());
    EXPECT_EQ(Difference(actual.Result(), expected.Result()), "");
    const ErrorSums& got = actual.job()->errors;
    const ErrorSums& wanted = expected.job()->errors;
    EXPECT_NEAR(got.signal, wanted.signal, 1e-10 * wanted.signal);
    EXPECT_NEAR(got.noise, wanted.noise, 1e-10 * wanted.noise);
    EXPECT_EQ(got.flushed, wanted.flushed);
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(KernelsTest, PaddingChangesNoRange) {
  for (const DType dtype : kInputDTypes) {
    for (const int64_t columns : {2, 6, 14, 16, 18, 30, 34}) {
      // All on one side of zero, where padding with zeros would show.
      std::vector<float> values(5 * columns);
      for (float& value : values) value = std::uniform_real_distribution<float>(3, 4)(random());
      ExpectReferenceResult("emb-int8", MakeMatrix(dtype, columns, values));
    }
  }
}

TEST_F(KernelsTest, EveryTeamSizeSeesItsWholeRow) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    // A panel holds from 256 of these rows down to one, and the last panel is cut short.
    for (int64_t columns = 24; columns < 20'000; columns = columns * 2 + 3) {
      std::vector<int64_t> peaks(20'000 / columns + 2);
      for (int64_t& peak : peaks) peak = static_cast<int64_t>(random()() % columns);
      peaks.front() = 0;
      peaks.back() = columns - 1;
      ExpectReferenceResult("int8wo", MatrixWithPeaks(dtype, columns, peaks));
    }
  }
}

TEST_F(KernelsTest, GroupsSpanPanelsBothWays) {
  for (const DType dtype : {DType::kF32, DType::kF16}) {
    ExpectReferenceResult("int4wo-32", AwkwardMatrix(dtype, 37, 35 * 32, false, random()));
    ExpectReferenceResult("int4wo-256", AwkwardMatrix(dtype, 21, 7 * 256, false, random()));
    ExpectReferenceResult("ct-W4A16", AwkwardMatrix(dtype, 3, 131 * 128, false, random()));
  }
}

TEST_F(KernelsTest, TilesAreCutShortAtBothEdges) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {127, 129}, {128, 128}, {129, 127}, {257, 273}}) {
      HostTensor input = NormalMatrix(dtype, rows, columns, random());
      SetValue(input, rows - 1, columns - 1, 3);
      ExpectReferenceResult("fp8-block", input);
    }
  }
}

TEST_F(KernelsTest, LongRowsAreRightOnBothSidesOfEachLimit) {
  for (const DType dtype : kInputDTypes) {
    for (const int limit :
         {kMaxPanelBytes, kWindowBytes, kWindowBytes + kHeldBytes, 2 * kWindowBytes + kHeldBytes}) {
      const int64_t columns = limit / WorkingFloatBytes(dtype);
      ExpectReferenceResult("fp8wo", MatrixWithPeaks(dtype, columns, {columns - 1}));
      ExpectReferenceResult("emb-int4", MatrixWithPeaks(dtype, columns + 4, {columns, columns - 1}));
    }
  }
}

TEST_F(KernelsTest, FaultsAreFoundInEachPartOfALongRow) {
  constexpr int64_t kHeldColumn = kWindowBytes / 4;
  constexpr int64_t kRereadColumn = (kWindowBytes + kHeldBytes) / 4;
  const HostTensor clean = NormalMatrix(DType::kF32, 2, kRereadColumn + 100, random());
  for (const int64_t column : {kHeldColumn - 1, kHeldColumn, kRereadColumn + 99}) {
    for (const float value : {NAN, -1e6F}) {
      HostTensor input = clean;
      SetValue(input, 1, column, value);
      const absl::Status status = QuantizeOn(backend(), "emb-int8", input).status();
      EXPECT_EQ(ReasonName(status), std::isnan(value) ? "NON_FINITE_VALUE" : "VALUE_OUT_OF_RANGE") << column;
      EXPECT_EQ(PositionOf(status).value_or(Position{}).row, 1) << column;
    }
  }
}

TEST_F(KernelsTest, CastsEndAnywhereInAThreadBlock) {
  for (const char* name : {"emb-fp16", "emb-fp32"}) {
    for (const DType dtype : kInputDTypes) {
      const int64_t block_values = kCastBytes / WorkingFloatBytes(dtype);
      for (const int64_t values : {int64_t{1}, block_values - 1, block_values, block_values + 1}) {
        ExpectReferenceResult(name, NormalMatrix(dtype, values, 1, random()));
      }
    }
  }
}

TEST_F(KernelsTest, ACastNamesTheOverflowingRowWithinAVector) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    for (int64_t row = 0; row < 9; ++row) {
      HostTensor input = NormalMatrix(dtype, 9, 1, random());
      SetValue(input, 8, 0, 1e5F);
      SetValue(input, row, 0, -65520.0F);
      EXPECT_EQ(PositionOf(QuantizeOn(backend(), "emb-fp16", input).status()).value_or(Position{-1}).row,
                row);
    }
  }
  ExpectReferenceResult("emb-fp16", MakeMatrix(DType::kF32, 1, std::array{std::nextafter(65520.0F, 0.0F)}));
}

TEST_F(KernelsTest, QuotientsNextToATieAreCorrectlyRounded) {
  // Each row holds the f32 values at and beside every tie, so one wrong last bit changes a code.
  constexpr int64_t kColumns = 1 + 3 * 254;
  std::vector<float> values;
  for (int exponent = -130; exponent <= 126; exponent += 2) {
    const float peak = std::ldexp(std::uniform_real_distribution<float>(1, 2)(random()), exponent);
    values.push_back(peak);
    for (int code = -127; code < 127; ++code) {
      const float tie = (static_cast<float>(code) + 0.5F) * (peak / 127.5F);
      values.insert(values.end(), {std::nextafter(tie, -INFINITY), tie, std::nextafter(tie, INFINITY)});
    }
  }
  ExpectReferenceResult("ct-W8A8", MakeMatrix(DType::kF32, kColumns, values));
}

TEST_F(KernelsTest, NegativeZeroIsTheLesserZero) {
  for (const DType dtype : kInputDTypes) {
    for (int64_t column = 0; column < 64; column += 7) {
      HostTensor input = MakeMatrix(dtype, 64, std::vector<float>(64));
      SetValue(input, 0, column, -0.0F);
      ExpectReferenceResult("emb-int8", input);
    }
  }
}

TEST_F(KernelsTest, APartialGroupEndsEachRowOfAPanel) {
  ExpectReferenceErrors("int4-g64-asym", AwkwardMatrix(DType::kBF16, 70, 5 * 64 + 18, false, random()));
  ExpectReferenceErrors("fp8-g48", AwkwardMatrix(DType::kF32, 3, 400 * 48 + 1, false, random()));
}

TEST_F(KernelsTest, LongGroupsCountEachErrorOnce) {
  // A group reaches into a third window, and the last one is short and padded.
  constexpr int64_t kGroup = (kWindowBytes + kHeldBytes) / 4 + 32;
  const HostTensor input = NormalMatrix(DType::kF32, 2, 2 * kGroup + 6, random());
  ExpectReferenceErrors("int4-g" + std::to_string(kGroup), input);
  ExpectReferenceErrors("int8-g" + std::to_string(kGroup) + "-asym-static", input);
}

TEST_F(KernelsTest, AWordOfZerosMayComeFromSeveralThreadBlocks) {
  // A panel holds 12, 3 or 1 of these rows, or none.
  for (const int64_t columns : {672, 2600, 8192, kMaxPanelBytes / 4 + 8}) {
    ExpectReferenceResult("ct-W4A16_ASYM-row", AwkwardMatrix(DType::kF32, 19, columns, false, random()));
  }
}

TEST_F(KernelsTest, BlocksStraddlePatches) {
  const HostTensor wide = AwkwardMatrix(DType::kF16, kPatchRows + 3, 3100, false, random());
  for (const char* name :
       {"int4-g3-asym", "int8-g1", "fp8-g17", "int4-g1023", "int8-g1025-asym", "int8-g2500"})
    ExpectReferenceRoundTrip(name, wide);
  const HostTensor tall = AwkwardMatrix(DType::kF32, 300, 2 * kPatchWholeBlocks + 2, false, random());
  for (const char* name : {"int4-column-asym", "fp8-column-static", "fp8-block"})
    ExpectReferenceRoundTrip(name, tall);
}

TEST_F(KernelsTest, ARangeIsFoundAtEitherEndOfEachSegmentAndBand) {
  constexpr int64_t kGroup = 2 * kSegmentValues + 3;
  ExpectReferenceResult(
      "int8-g" + std::to_string(kGroup),
      MatrixWithPeaks(DType::kBF16, kGroup + 9,
                      {kSegmentValues - 1, kSegmentValues, kGroup - 1, kGroup, kGroup + 8}));
  HostTensor tall = NormalMatrix(DType::kBF16, 2 * kRangeBandRows + 1, 3, random());
  SetValue(tall, kRangeBandRows - 1, 0, 2);
  SetValue(tall, kRangeBandRows, 1, -2);
  SetValue(tall, int64_t{2} * kRangeBandRows, 2, 2);
  ExpectReferenceResult("int8-column-asym", tall);
}

TEST_F(KernelsTest, TransposedSquaresAreCutShortAtBothEdges) {
  const HostTensor input = NormalMatrix(DType::kF16, 33, 288, random());
  for (const char* name : {"gemlite-8-8-None", "gemlite-8-4-32", "gemlite-16-4-32", "gemlite-32-4-None"})
    ExpectReferenceRoundTrip(name, input);
}

TEST_F(KernelsTest, HqqAddsALongBlockThroughEveryLevel) {
  // Each level takes 16 sums. An f32 zero shows any other order in its last bits.
  constexpr int64_t kGroup = int64_t{32} * (16 * 16 * 16 + 16 * 16 + 16 + 1);
  ExpectReferenceResult("hqq-4-" + std::to_string(kGroup), NormalMatrix(DType::kF32, 1, kGroup, random()));
  ExpectReferenceResult("hqq-8-1056", NormalMatrix(DType::kF32, 9, 1056, random()));
}

}  // namespace
}  // namespace quantd::test
