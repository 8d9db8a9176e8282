// Input that waits in shared memory between the range and encode stages.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/kernels.h"

namespace quantd::cuda {

// Vector `index` of the launch's dynamic shared memory. Each line is permuted in its own way, so that lanes
// that are 1, 2, 4 or 8 vectors apart use different banks.
__device__ __forceinline__ uint4& SharedVector(uint32_t index) {
  constexpr uint32_t kLineVectors = kSharedLineBytes / kVectorBytes;
  extern __shared__ uint4 shared_vectors[];
  return shared_vectors[index ^ (index / kLineVectors % kLineVectors)];
}

// Uses no registers, so a thread can have all of its loads in flight at once.
__device__ __forceinline__ void StartCopyToShared(uint32_t index, const uint4* source) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(&SharedVector(index)));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address),
               "l"(__cvta_generic_to_global(source))
               : "memory");
}

// Waits for the copies of the whole thread block.
__device__ __forceinline__ void AwaitCopiesToShared() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

}  // namespace quantd::cuda
