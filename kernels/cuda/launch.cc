#include "kernels/cuda/launch.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/base/errors.h"
#include "kernels/cuda/device/kernels.h"
#include "kernels/cuda/runtime.h"

namespace quantd::cuda {
namespace {

// Several such panels share a multiprocessor, so that some load while others compute.
constexpr int64_t kUsualPanelBytes = 32 << 10;
// Transposed scales are consecutive down a panel, and this many fill whole 32-byte sectors.
constexpr int64_t kTransposedPanelRows = 16;

struct LaunchShape {
  int64_t thread_blocks = 0;
  int threads = 0;
  int64_t shared_bytes = 0;
};

absl::Status Launch(const void* kernel, const LaunchShape& shape, cudaStream_t stream, auto... arguments) {
  std::array<void*, sizeof...(arguments)> pointers = {&arguments...};
  const int64_t shared_bytes = CeilDiv(shape.shared_bytes, kSharedLineBytes) * kSharedLineBytes;
  return Check(cudaLaunchKernel(kernel, dim3(shape.thread_blocks), dim3(shape.threads), pointers.data(),
                                shared_bytes, stream),
               "cudaLaunchKernel");
}

int64_t BlockBytes(const DeviceMatrix& matrix) {
  return matrix.block_rows * matrix.block_runs * RunInputBytes(matrix.recipe.input);
}

PanelPlan PlanPanels(const DeviceMatrix& matrix) {
  const int64_t most_blocks =
      matrix.block_rows > 1 ? 1
                            : std::clamp<int64_t>(kUsualPanelBytes / BlockBytes(matrix), 1, kPanelThreads);
  const int64_t row_multiple =
      HasTransposedScales(matrix.recipe) ? std::min(kTransposedPanelRows, most_blocks) : 1;

  // Panels are of nearly equal width, so that the last one is no sliver.
  const int64_t panels_across = CeilDiv(matrix.blocks_per_row, most_blocks / row_multiple);
  const int64_t blocks_across = CeilDiv(matrix.blocks_per_row, panels_across);
  const int64_t blocks_down =
      std::min(most_blocks / blocks_across / row_multiple * row_multiple, matrix.rows);
  const int64_t runs_across = blocks_across * matrix.block_runs;
  const auto team = std::bit_floor(static_cast<uint32_t>(kPanelThreads / (blocks_across * blocks_down)));
  return {
      .panels_across = static_cast<uint32_t>(panels_across),
      .blocks_across = static_cast<uint32_t>(blocks_across),
      .blocks_down = static_cast<uint32_t>(blocks_down),
      .runs_across = SmallDivisor::Of(runs_across),
      .last_runs_across = SmallDivisor::Of(matrix.runs_per_row - (panels_across - 1) * runs_across),
      .runs_per_block = SmallDivisor::Of(matrix.block_rows * matrix.block_runs),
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
  for (const DType input : {DType::kF32, DType::kBF16, DType::kF16}) {
    QUANTD_RETURN_IF_ERROR(AllowSharedBytes(PanelKernel(input), kMaxPanelBytes));
    QUANTD_RETURN_IF_ERROR(AllowSharedBytes(LongRowKernel(input), kWindowBytes));
    QUANTD_RETURN_IF_ERROR(AllowSharedBytes(CastKernel(input), 0));
  }
  return absl::OkStatus();
}

bool HasKernelFor(const Layout& layout) {
  const bool one_row = layout.block_rows() == 1;
  if (one_row && layout.block_columns() == layout.columns()) return true;
  const int64_t block_bytes =
      layout.block_rows() * layout.block_columns() * WorkingFloatBytes(layout.recipe().input);
  const bool partial_groups = one_row && layout.columns() % layout.block_columns() != 0;
  return layout.block_columns() % kRunValues == 0 && block_bytes <= kMaxPanelBytes && !partial_groups;
}

absl::Status LaunchQuantize(const DeviceMatrix& matrix, cudaStream_t stream) {
  const DType input = matrix.recipe.input;
  if (matrix.recipe.rule == Rule::kCast) {
    const int64_t bytes = matrix.rows * matrix.columns * WorkingFloatBytes(input);
    return Launch(CastKernel(input), {CeilDiv(bytes, kCastBytes), kCastThreads}, stream, matrix);
  }
  if (BlockBytes(matrix) > kMaxPanelBytes) {
    const int64_t window_bytes = std::min<int64_t>(BlockBytes(matrix), kWindowBytes);
    return Launch(LongRowKernel(input), {matrix.rows, kLongRowThreads, window_bytes}, stream, matrix);
  }
  const PanelPlan plan = PlanPanels(matrix);
  const int64_t panels = CeilDiv(matrix.rows, plan.blocks_down * matrix.block_rows) * plan.panels_across;
  const int64_t panel_bytes = BlockBytes(matrix) * plan.blocks_across * plan.blocks_down;
  return Launch(PanelKernel(input), {panels, kPanelThreads, panel_bytes}, stream, matrix, plan);
}

}  // namespace quantd::cuda
