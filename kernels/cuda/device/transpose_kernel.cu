// Turns row-major codes into gemlite's planes, and back. A square passes through shared memory, so that a
// warp both loads and stores consecutive words.
#include "kernels/cuda/device/kernels.h"
#include "kernels/cuda/device/words.cuh"

namespace quantd::cuda {
namespace {

__global__ void __launch_bounds__(kThreads) Transpose(const __grid_constant__ Transposition words) {
  __shared__ uint32_t square[kTransposedSide][kTransposedSide + 1];  // So that a column spans every bank.
  const auto squares_across = static_cast<uint32_t>(CeilDiv(words.columns, kTransposedSide));
  const int64_t top = int64_t{blockIdx.x / squares_across} * kTransposedSide;
  const int64_t left = int64_t{blockIdx.x % squares_across} * kTransposedSide;
  const uint32_t height = Min<int64_t>(words.rows - top, kTransposedSide);
  const uint32_t width = Min<int64_t>(words.columns - left, kTransposedSide);
  const uint32_t lane = threadIdx.x % kWarpLanes;

#pragma unroll 1
  for (uint32_t row = threadIdx.x / kWarpLanes; row < height && lane < width; row += kWarps)
    square[row][lane] = LoadWord(words.word_bytes, words.from, (top + row) * words.from_pitch + left + lane);
  __syncthreads();
#pragma unroll 1
  for (uint32_t column = threadIdx.x / kWarpLanes; column < width && lane < height; column += kWarps)
    StoreWord(words.word_bytes, words.to, (left + column) * words.to_pitch + top + lane,
              square[lane][column]);
}

}  // namespace

const void* TransposeKernel() { return reinterpret_cast<const void*>(Transpose); }

}  // namespace quantd::cuda
