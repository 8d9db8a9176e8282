// Input that waits in shared memory between the range and encode stages.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/kernels.h"

namespace quantd::cuda {

inline constexpr uint32_t kLineVectors = kSharedLineBytes / kVectorBytes;

// Vector `index` of the launch's dynamic shared memory. Each line is permuted in its own way, so that lanes
// that are 1, 2, 4 or 8 vectors apart use different banks.
__device__ __forceinline__ uint4& SharedVector(uint32_t index) {
  extern __shared__ uint4 shared_vectors[];
  return shared_vectors[index ^ (index / kLineVectors % kLineVectors)];
}

// Has the thread block start copying each vector i below `count` from source_of(i). The copies use
// no registers, so all of them can be in flight at once.
__device__ __forceinline__ void StartCopiesToShared(uint32_t count, const auto& source_of) {
  static_assert(kThreads % (kLineVectors * kLineVectors) == 0, "a step must leave the permutation as it is");
  auto address = static_cast<uint32_t>(__cvta_generic_to_shared(&SharedVector(threadIdx.x)));
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < count; i += kThreads, address += kThreads * kVectorBytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address),
                 "l"(__cvta_generic_to_global(source_of(i)))
                 : "memory");
  }
}

// Waits for the copies of the whole thread block.
__device__ __forceinline__ void AwaitCopiesToShared() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

}  // namespace quantd::cuda
