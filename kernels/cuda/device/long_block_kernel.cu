// Quantizes rows and groups that are too long for a panel. Between the range and encode stages a block waits
// like this:
//
//   | kWindowBytes in shared memory | kHeldBytes in registers | any more is read a second time |
#include "kernels/cuda/device/encode.cuh"
#include "kernels/cuda/device/kernels.h"
#include "kernels/cuda/device/scale.cuh"

namespace quantd::cuda {
namespace {

constexpr uint32_t kWindowVectors = kWindowBytes / kVectorBytes;
constexpr uint32_t kHeldVectors = kHeldBytes / kVectorBytes;
constexpr uint32_t kHeldPerThread = kHeldVectors / kThreads;

using Held = uint4[kHeldPerThread];

// This thread block's block.
struct LongBlock {
  int64_t row;
  int64_t block_column;
  int64_t first_run;
  int64_t vectors;
  const uint4* input;

  __device__ __forceinline__ explicit LongBlock(const DeviceMatrix& matrix) {
    const auto blocks_per_row = static_cast<uint32_t>(matrix.blocks_per_row);
    row = blockIdx.x / blocks_per_row;
    block_column = blockIdx.x % blocks_per_row;
    const int64_t runs_before = block_column * matrix.block_runs();
    first_run = row * matrix.runs_per_row() + runs_before;
    vectors = Min(matrix.block_runs(), matrix.runs_per_row() - runs_before) * RunVectors(matrix.recipe.input);
    input = reinterpret_cast<const uint4*>(matrix.values) + first_run * RunVectors(matrix.recipe.input);
  }

  // The size of the window that starts at vector `first`.
  __device__ __forceinline__ uint32_t WindowVectors(int64_t first) const {
    return Min<int64_t>(vectors - first, first == kWindowVectors ? kHeldVectors : kWindowVectors);
  }

  __device__ __forceinline__ void StartCopyOfWindow(int64_t first) const {
    StartCopiesToShared(WindowVectors(first), [&](uint32_t i) { return input + first + i; });
  }
};

// Fills the first window and `held`, and returns the range of this thread's share of the block.
__device__ __forceinline__ Range LoadBlock(DType input, const LongBlock& block, Held& held) {
  block.StartCopyOfWindow(0);
  const auto is_held = [&](uint32_t i) {
    return kWindowVectors + i * kThreads + threadIdx.x < block.vectors;
  };
#pragma unroll
  for (uint32_t i = 0; i < kHeldPerThread; ++i) {
    if (is_held(i)) held[i] = __ldg(block.input + kWindowVectors + i * kThreads + threadIdx.x);
  }
  AwaitCopiesToShared();

  Range range;
  WithWorkingFloat(input, [&]<DType kInput>() {
    RangeFinder<kInput> finder;
#pragma unroll 2
    for (int64_t i = kWindowVectors + kHeldVectors + threadIdx.x; i < block.vectors; i += kThreads)
      finder.Add(__ldg(block.input + i));
#pragma unroll
    for (uint32_t i = 0; i < kHeldPerThread; ++i) {
      if (is_held(i)) finder.Add(held[i]);
    }
#pragma unroll 2
    for (uint32_t i = threadIdx.x; i < block.WindowVectors(0); i += kThreads) finder.Add(SharedVector(i));
    range = finder.range();
  });
  return range;
}

// From each thread's range to the block's scale, for every thread.
__device__ __forceinline__ BlockScale<float> ScaleBlock(const DeviceMatrix& matrix, const LongBlock& block,
                                                        Range range) {
  __shared__ Range warp_ranges[kWarps];
  __shared__ SharedScale shared;
  range = MergeAcrossLanes(range, kWarpLanes);
  if (threadIdx.x % kWarpLanes == 0) warp_ranges[threadIdx.x / kWarpLanes] = range;
  __syncthreads();
  range = MergeAcrossLanes(warp_ranges[threadIdx.x % kWarps], kWarps);
  if (threadIdx.x == 0) {
    if (HoldsNonFinite(range)) atomicOr(&matrix.tally->non_finite, 1);
    const BlockScale<float> scale = ScaleOfBlock(matrix, block.row, block.block_column, range);
    StoreScale(matrix, block.row, block.block_column, scale);
    if (matrix.recipe.zero == Zero::kInt)
      AddIntZeroBits(matrix, block.row, block.block_column,
                     IntZeroBits(matrix.recipe, block.row, scale.zero));
    shared.block = scale;
  }
  __syncthreads();
  return shared.block;
}

// Two thread blocks share a multiprocessor where they fit, so that one loads while the other encodes.
__global__ void __launch_bounds__(kThreads, 2)
    QuantizeLongBlocks(const __grid_constant__ DeviceMatrix matrix) {
  const LongBlock block(matrix);
  Held held = {};
  const BlockScale<float> scale = ScaleBlock(matrix, block, LoadBlock(matrix.recipe.input, block, held));

  const uint32_t slice_vectors_log2 = matrix.recipe.input == DType::kF32 ? 1 : 0;
  ErrorCounter errors;
#pragma unroll 1
  for (int64_t first = 0; first < block.vectors; first += block.WindowVectors(first)) {
    if (first == kWindowVectors) {
#pragma unroll
      for (uint32_t i = 0; i < kHeldPerThread; ++i) SharedVector(i * kThreads + threadIdx.x) = held[i];
    } else if (first > 0) {
      block.StartCopyOfWindow(first);
    }
    AwaitCopiesToShared();
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < block.WindowVectors(first) >> slice_vectors_log2; i += kThreads) {
      const int64_t slice = (first >> slice_vectors_log2) + i;
      EncodeSlice(matrix, scale, i, block.first_run * kRunSlices + slice,
                  block.block_column * matrix.block_columns + slice * kSliceValues, errors);
    }
    __syncthreads();
  }
  if (matrix.wants_errors) errors.AddTo(*matrix.tally);
}

}  // namespace

const void* LongBlockKernel() { return reinterpret_cast<const void*>(QuantizeLongBlocks); }

}  // namespace quantd::cuda
