#include "kernels/cuda/launch.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/base/errors.h"
#include "kernels/cuda/runtime.h"
#include "kernels/format/hqq.h"

namespace quantd::cuda {
namespace {

// Several such panels share a multiprocessor, so that some load while others compute.
constexpr int64_t kUsualPanelBytes = 32 << 10;
// Transposed scales are consecutive down a panel, and this many fill whole 32-byte sectors.
constexpr int64_t kTransposedPanelRows = 16;
// The width of the groups that a matrix with one scale is cut into.
constexpr int64_t kOneBlockGroupRuns = 32;
// A column's scale is computed once for each band. A group's is computed for each row, so its bands are short
// to give more thread blocks.
constexpr int kColumnBandRows = 64;
constexpr int kGroupBandRows = 8;
// Fewer for each lane, and merging the lanes would cost more than reading the values.
constexpr int64_t kLeastValuesPerLane = 4;

struct LaunchShape {
  int64_t thread_blocks = 0;
  int64_t shared_bytes = 0;
};

absl::Status Launch(const void* kernel, const LaunchShape& shape, cudaStream_t stream, auto... arguments) {
  std::array<void*, sizeof...(arguments)> pointers = {static_cast<void*>(&arguments)...};
  return Check(cudaLaunchKernel(kernel, dim3(shape.thread_blocks), dim3(kThreads), pointers.data(),
                                RoundUp(shape.shared_bytes, kSharedLineBytes), stream),
               "cudaLaunchKernel");
}

int64_t BlockRuns(const DeviceMatrix& matrix) {
  return matrix.is_one_block() ? std::min(matrix.block_runs(), kOneBlockGroupRuns) : matrix.block_runs();
}

int64_t BlockBytes(const DeviceMatrix& matrix) {
  return matrix.block_rows * BlockRuns(matrix) * RunInputBytes(matrix.recipe.input);
}

// The rows whose scales or zeros lie side by side in memory.
int64_t RowsStoredTogether(const Recipe& recipe) {
  if (HasTransposedScales(recipe)) return kTransposedPanelRows;
  return recipe.zero == Zero::kInt ? RowsPerZeroWord(recipe) : 1;
}

PanelPlan PlanPanels(const DeviceMatrix& matrix) {
  const int64_t block_runs = BlockRuns(matrix);
  const int64_t blocks_per_row = CeilDiv(matrix.runs_per_row(), block_runs);
  const int64_t most_blocks =
      matrix.block_rows > 1 ? 1 : std::clamp<int64_t>(kUsualPanelBytes / BlockBytes(matrix), 1, kThreads);
  const int64_t row_multiple = std::min(RowsStoredTogether(matrix.recipe), most_blocks);

  // Panels are of nearly equal width, so that the last one is no sliver.
  const int64_t panels_across = CeilDiv(blocks_per_row, most_blocks / row_multiple);
  const int64_t blocks_across = CeilDiv(blocks_per_row, panels_across);
  const int64_t blocks_down =
      std::min(most_blocks / blocks_across / row_multiple * row_multiple, matrix.rows);
  const int64_t runs_across = blocks_across * block_runs;
  const auto team = std::bit_floor(static_cast<uint32_t>(kThreads / (blocks_across * blocks_down)));
  return {
      .blocks_per_row = blocks_per_row,
      .block_runs = SmallDivisor::Of(block_runs),
      .panels_across = static_cast<uint32_t>(panels_across),
      .blocks_across = static_cast<uint32_t>(blocks_across),
      .blocks_down = static_cast<uint32_t>(blocks_down),
      .runs_across = SmallDivisor::Of(runs_across),
      .last_runs_across = SmallDivisor::Of(matrix.runs_per_row() - (panels_across - 1) * runs_across),
      .team_log2 = static_cast<uint32_t>(std::countr_zero(team)),
      .member_vectors = static_cast<uint32_t>(CeilDiv(BlockBytes(matrix) / kVectorBytes, team)),
  };
}

absl::Status AllowSharedBytes(const void* kernel, int bytes) {
  return Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
               "cudaFuncSetAttribute");
}

}  // namespace

absl::Status PrepareKernels() {
  QUANTD_RETURN_IF_ERROR(AllowSharedBytes(PanelKernel(), kMaxPanelBytes));
  QUANTD_RETURN_IF_ERROR(AllowSharedBytes(LongBlockKernel(), kWindowBytes));
  for (const void* kernel : {CastKernel(DType::kF32), CastKernel(DType::kBF16), CastKernel(DType::kF16),
                             StripKernel(), DequantizeKernel(), TransposeKernel(), GroupRangeKernel(),
                             ColumnRangeKernel(), HqqStartKernel(), HqqZeroKernel(), HqqErrorKernel()}) {
    QUANTD_RETURN_IF_ERROR(AllowSharedBytes(kernel, 0));
  }
  return absl::OkStatus();
}

absl::Status LaunchQuantize(const DeviceMatrix& matrix, cudaStream_t stream) {
  const DType input = matrix.recipe.input;
  if (matrix.recipe.rule == Rule::kCast) {
    const int64_t bytes = matrix.rows * matrix.columns * WorkingFloatBytes(input);
    return Launch(CastKernel(input), {CeilDiv(bytes, kCastBytes)}, stream, matrix);
  }
  if (SplitsRuns(matrix.block_columns, matrix.columns)) {
    const int band_rows = matrix.blocks_span_all_rows ? kColumnBandRows : kGroupBandRows;
    const int64_t strips = CeilDiv(matrix.columns, kStripColumns) * CeilDiv(matrix.rows, band_rows);
    return Launch(StripKernel(), {strips}, stream, matrix, band_rows);
  }
  if (BlockBytes(matrix) > kMaxPanelBytes) {
    const int64_t window_bytes = std::min<int64_t>(BlockBytes(matrix), kWindowBytes);
    return Launch(LongBlockKernel(), {matrix.rows * matrix.blocks_per_row, window_bytes}, stream, matrix);
  }
  const PanelPlan plan = PlanPanels(matrix);
  const int64_t panels = CeilDiv(matrix.rows, plan.blocks_down * matrix.block_rows) * plan.panels_across;
  const int64_t panel_bytes = BlockBytes(matrix) * plan.blocks_across * plan.blocks_down;
  return Launch(PanelKernel(), {panels, panel_bytes}, stream, matrix, plan);
}

absl::Status LaunchDequantize(const DeviceMatrix& matrix, DType output, cudaStream_t stream) {
  const int64_t threads = matrix.rows * matrix.pitch / kDequantizedValues;
  return Launch(DequantizeKernel(), {CeilDiv(threads, kThreads)}, stream, matrix, output);
}

absl::Status LaunchTranspose(const Transposition& words, cudaStream_t stream) {
  const int64_t squares = CeilDiv(words.rows, kTransposedSide) * CeilDiv(words.columns, kTransposedSide);
  return Launch(TransposeKernel(), {squares}, stream, words);
}

absl::Status LaunchGroupRanges(const RangeSearch& search, int64_t group_columns, cudaStream_t stream) {
  const auto team = std::bit_floor(
      static_cast<uint32_t>(std::clamp<int64_t>(group_columns / kLeastValuesPerLane, 1, kWarpLanes)));
  const SegmentPlan plan{group_columns, CeilDiv(search.columns, group_columns),
                         CeilDiv(group_columns, kSegmentValues),
                         static_cast<uint32_t>(std::countr_zero(team))};
  const int64_t threads = search.rows * plan.groups_per_row * plan.segments_per_group * team;
  return Launch(GroupRangeKernel(), {CeilDiv(threads, kThreads)}, stream, search, plan);
}

absl::Status LaunchColumnRanges(const RangeSearch& search, cudaStream_t stream) {
  const int64_t strips = CeilDiv(search.columns, kThreads) * CeilDiv(search.rows, kRangeBandRows);
  return Launch(ColumnRangeKernel(), {strips}, stream, search);
}

absl::Status LaunchHqqStart(const HqqBlocks& blocks, cudaStream_t stream) {
  return Launch(HqqStartKernel(), {CeilDiv(blocks.count, kWarps)}, stream, blocks);
}

absl::Status LaunchHqqZeros(const HqqBlocks& blocks, float shrinkage, float* next_zeros,
                            cudaStream_t stream) {
  const int64_t chunk_rows = OrderedMean(blocks.block_values).chunk_rows();
  return Launch(HqqZeroKernel(), {CeilDiv(blocks.count, kWarps)}, stream, blocks, shrinkage, chunk_rows,
                next_zeros);
}

absl::Status LaunchHqqErrors(const HqqBlocks& tensor, const Chunks& chunks, float* sums,
                             cudaStream_t stream) {
  return Launch(HqqErrorKernel(), {CeilDiv(chunks.count, kWarps)}, stream, tensor, chunks, sums);
}

}  // namespace quantd::cuda
