// Quantizes rows that are too long for a panel, each with one scale. Between the range and encode stages a
// row waits like this:
//
//   | kWindowBytes in shared memory | kHeldBytes in registers | any more is read a second time |
#include "kernels/cuda/device/encode.cuh"
#include "kernels/cuda/device/kernels.h"

namespace quantd::cuda {
namespace {

constexpr uint32_t kWindowVectors = kWindowBytes / kVectorBytes;
constexpr uint32_t kHeldVectors = kHeldBytes / kVectorBytes;
constexpr uint32_t kHeldPerThread = kHeldVectors / kLongRowThreads;
constexpr uint32_t kWarps = kLongRowThreads / kWarpLanes;

__device__ __forceinline__ void StartCopyOfWindow(const uint4* source, uint32_t vectors) {
  StartCopiesToShared<kLongRowThreads>(vectors, [&](uint32_t i) { return source + i; });
}

// From each thread's range to the row's scaler, which it leaves in `scaler`.
__device__ __forceinline__ void ScaleRow(const DeviceMatrix& matrix, Range range, Scaler& scaler) {
  __shared__ Range warp_ranges[kWarps];
  range = MergeAcrossLanes(range, kWarpLanes);
  if (threadIdx.x % kWarpLanes == 0) warp_ranges[threadIdx.x / kWarpLanes] = range;
  __syncthreads();
  if (threadIdx.x < kWarpLanes) {
    range = MergeAcrossLanes(warp_ranges[threadIdx.x % kWarps], kWarps);
    if (threadIdx.x == 0) scaler = ScaleBlock(matrix, blockIdx.x, 0, range);
  }
  __syncthreads();
}

// Two thread blocks share a multiprocessor where they fit, so that one loads while the other encodes.
template <DType kInput>
__global__ void __launch_bounds__(kLongRowThreads, 2)
    QuantizeLongRows(const __grid_constant__ DeviceMatrix matrix) {
  __shared__ Scaler scaler;
  const int64_t first_run = blockIdx.x * matrix.runs_per_row;
  const int64_t vectors = matrix.runs_per_row * RunVectors(kInput);
  const uint4* row = reinterpret_cast<const uint4*>(matrix.input) + first_run * RunVectors(kInput);
  const uint32_t window_vectors = Min<int64_t>(vectors, kWindowVectors);
  const uint32_t held_vectors = Min<int64_t>(vectors - window_vectors, kHeldVectors);

  StartCopyOfWindow(row, window_vectors);
  uint4 held[kHeldPerThread] = {};
#pragma unroll
  for (uint32_t i = 0; i < kHeldPerThread; ++i) {
    const uint32_t vector = i * kLongRowThreads + threadIdx.x;
    if (vector < held_vectors) held[i] = __ldg(row + kWindowVectors + vector);
  }

  RangeFinder<kInput> finder;
#pragma unroll 4
  for (int64_t i = kWindowVectors + kHeldVectors + threadIdx.x; i < vectors; i += kLongRowThreads) {
    finder.Add(__ldg(row + i));
  }
#pragma unroll
  for (uint32_t i = 0; i < kHeldPerThread; ++i) {
    if (i * kLongRowThreads + threadIdx.x < held_vectors) finder.Add(held[i]);
  }
  AwaitCopiesToShared();
  for (uint32_t i = threadIdx.x; i < window_vectors; i += kLongRowThreads) finder.Add(SharedVector(i));
  ScaleRow(matrix, finder.range(), scaler);

  const RunEncoder<kInput> encoder(matrix);
  const auto encode_shared = [&](int64_t first_vector, uint32_t count) {
    for (uint32_t run = threadIdx.x; run < count / RunVectors(kInput); run += kLongRowThreads) {
      encoder.Encode(run, scaler, first_run + first_vector / RunVectors(kInput) + run);
    }
  };
  encode_shared(0, window_vectors);
  if (held_vectors == 0) return;

  __syncthreads();
#pragma unroll
  for (uint32_t i = 0; i < kHeldPerThread; ++i) SharedVector(i * kLongRowThreads + threadIdx.x) = held[i];
  __syncthreads();
  encode_shared(kWindowVectors, held_vectors);

  for (int64_t first = kWindowVectors + kHeldVectors; first < vectors; first += kWindowVectors) {
    const uint32_t count = Min<int64_t>(vectors - first, kWindowVectors);
    __syncthreads();
    StartCopyOfWindow(row + first, count);
    AwaitCopiesToShared();
    encode_shared(first, count);
  }
}

}  // namespace

const void* LongRowKernel(DType input) {
  if (input == DType::kF32) return reinterpret_cast<const void*>(QuantizeLongRows<DType::kF32>);
  if (input == DType::kBF16) return reinterpret_cast<const void*>(QuantizeLongRows<DType::kBF16>);
  return reinterpret_cast<const void*>(QuantizeLongRows<DType::kF16>);
}

}  // namespace quantd::cuda
