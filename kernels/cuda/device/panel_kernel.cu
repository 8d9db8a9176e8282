// Quantizes groups, tiles and all but the longest rows. A thread block copies a panel into shared memory, and
// then divides the work anew for each stage:
//
//   copy     a thread for each vector   coalesced loads
//   range    a team for each block      from one thread to all of them
//   scale    a thread for each block    in the order that the scales are stored
//   encode   a thread for each run      coalesced stores
#include "kernels/cuda/device/encode.cuh"
#include "kernels/cuda/device/kernels.h"

namespace quantd::cuda {
namespace {

__device__ __forceinline__ uint32_t operator/(uint32_t dividend, SmallDivisor divisor) {
  return __umulhi(2 * dividend, divisor.multiplier);
}

// This thread block's panel, cut short at the matrix's edges.
struct Panel {
  int64_t first_block_row;
  int64_t first_block_column;
  int64_t first_run;
  int64_t skipped_runs;  // Between the end of one of its rows and the start of the next.
  SmallDivisor runs_across;
  uint32_t runs;
  uint32_t blocks_across;
  uint32_t blocks_down;

  __device__ __forceinline__ Panel(const DeviceMatrix& matrix, const PanelPlan& plan) {
    const uint32_t panel_column = blockIdx.x % plan.panels_across;
    first_block_row = int64_t{blockIdx.x / plan.panels_across} * plan.blocks_down;
    first_block_column = int64_t{panel_column} * plan.blocks_across;

    const int64_t first_row = first_block_row * matrix.block_rows;
    const auto rows =
        static_cast<uint32_t>(Min(plan.blocks_down * matrix.block_rows, matrix.rows - first_row));
    first_run = first_row * matrix.runs_per_row + first_block_column * matrix.block_runs;
    runs_across = panel_column + 1 == plan.panels_across ? plan.last_runs_across : plan.runs_across;
    skipped_runs = matrix.runs_per_row - runs_across.value;
    runs = rows * runs_across.value;
    blocks_across = Min<int64_t>(plan.blocks_across, matrix.blocks_per_row - first_block_column);
    blocks_down = Min(plan.blocks_down, rows);
  }

  // Where one of the panel's runs lies in the matrix.
  __device__ __forceinline__ int64_t MatrixRun(uint32_t run) const {
    return first_run + run + run / runs_across * skipped_runs;
  }
};

template <DType kInput>
__device__ __forceinline__ void CopyPanel(const DeviceMatrix& matrix, const Panel& panel) {
  constexpr uint32_t kRunVectors = RunVectors(kInput);
  const uint4* first = reinterpret_cast<const uint4*>(matrix.input) + panel.first_run * kRunVectors;
  const int64_t skipped_vectors = panel.skipped_runs * kRunVectors;
  StartCopiesToShared<kPanelThreads>(panel.runs * kRunVectors, [&](uint32_t vector) {
    return first + vector + vector / kRunVectors / panel.runs_across * skipped_vectors;
  });
  AwaitCopiesToShared();
}

// Leaves one range for each block; or, where a team has several warps, one for each of those.
template <DType kInput>
__device__ __forceinline__ void FindRanges(const PanelPlan& plan, const Panel& panel, Range* ranges) {
  const uint32_t block = threadIdx.x >> plan.team_log2;
  const uint32_t member = threadIdx.x - (block << plan.team_log2);
  const uint32_t block_vectors = plan.runs_per_block.value * RunVectors(kInput);
  const uint32_t block_end = Min((block + 1) * block_vectors, panel.runs * RunVectors(kInput));
  const uint32_t first = block * block_vectors + member * plan.member_vectors;
  const uint32_t end = Min(first + plan.member_vectors, block_end);

  RangeFinder<kInput> finder;
  for (uint32_t vector = first; vector < end; ++vector) finder.Add(SharedVector(vector));
  const uint32_t lanes = Min(1U << plan.team_log2, kWarpLanes);
  const Range range = MergeAcrossLanes(finder.range(), lanes);
  if ((member & (lanes - 1)) == 0) ranges[lanes == kWarpLanes ? threadIdx.x / kWarpLanes : block] = range;
}

__device__ __forceinline__ void ScaleBlocks(const DeviceMatrix& matrix, const PanelPlan& plan,
                                            const Panel& panel, const Range* ranges, Scaler* scalers) {
  if (threadIdx.x >= panel.blocks_across * panel.blocks_down) return;
  const bool transposed = HasTransposedScales(matrix.recipe);
  const uint32_t line_blocks = transposed ? panel.blocks_down : panel.blocks_across;
  const uint32_t line = threadIdx.x / line_blocks;
  const uint32_t place = threadIdx.x % line_blocks;
  const uint32_t row = transposed ? place : line;
  const uint32_t column = transposed ? line : place;
  const uint32_t block = row * panel.blocks_across + column;

  const uint32_t team_warps = Max((1U << plan.team_log2) / kWarpLanes, 1U);
  Range range = ranges[block * team_warps];
#pragma unroll 1
  for (uint32_t warp = 1; warp < team_warps; ++warp) range = Merge(range, ranges[block * team_warps + warp]);
  scalers[block] = ScaleBlock(matrix, panel.first_block_row + row, panel.first_block_column + column, range);
}

template <DType kInput>
__global__ void __launch_bounds__(kPanelThreads)
    QuantizePanels(const __grid_constant__ DeviceMatrix matrix, const __grid_constant__ PanelPlan plan) {
  __shared__ Range ranges[kPanelThreads];
  __shared__ Scaler scalers[kPanelThreads];
  const Panel panel(matrix, plan);

  CopyPanel<kInput>(matrix, panel);
  FindRanges<kInput>(plan, panel, ranges);
  __syncthreads();
  ScaleBlocks(matrix, plan, panel, ranges, scalers);
  __syncthreads();

  const RunEncoder<kInput> encoder(matrix);
  for (uint32_t run = threadIdx.x; run < panel.runs; run += kPanelThreads) {
    encoder.Encode(run, scalers[run / plan.runs_per_block], panel.MatrixRun(run));
  }
}

}  // namespace

const void* PanelKernel(DType input) {
  if (input == DType::kF32) return reinterpret_cast<const void*>(QuantizePanels<DType::kF32>);
  if (input == DType::kBF16) return reinterpret_cast<const void*>(QuantizePanels<DType::kBF16>);
  return reinterpret_cast<const void*>(QuantizePanels<DType::kF16>);
}

}  // namespace quantd::cuda
