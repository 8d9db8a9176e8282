// The kernels as the host sees them. Each function returns one for cudaLaunchKernel, built for an input
// dtype; the rest of a recipe is read at run time.
#pragma once

#include <cstdint>

#include "kernels/cuda/device_matrix.h"

namespace quantd::cuda {

// Divides by multiplying, since a GPU has no integer divider. Both numbers must be below 2^15.
struct SmallDivisor {
  uint32_t value = 1;
  uint32_t multiplier = 1U << 31;

  static constexpr SmallDivisor Of(int64_t value) {
    return {static_cast<uint32_t>(value), static_cast<uint32_t>(CeilDiv(int64_t{1} << 31, value))};
  }
};

// How a matrix is cut into panels: rectangles of whole blocks that fit in shared memory. A block of several
// rows has a panel to itself, so each block's runs are always consecutive there.
struct PanelPlan {
  uint32_t panels_across = 0;
  uint32_t blocks_across = 0;  // In a panel that no edge cuts short.
  uint32_t blocks_down = 0;
  SmallDivisor runs_across;
  SmallDivisor last_runs_across;  // In a panel at the right edge.
  SmallDivisor runs_per_block;
  uint32_t team_log2 = 0;       // 2^team_log2 threads find one block's range,
  uint32_t member_vectors = 0;  // each over this many vectors.
};

// Takes (DeviceMatrix, PanelPlan). A thread block for each panel, with the panel's size in shared memory.
const void* PanelKernel(DType input);
inline constexpr int kPanelThreads = 256;  // Also the most blocks in a panel.
inline constexpr int kMaxPanelBytes = 64 << 10;

// Takes (DeviceMatrix). A thread block for each row, with a window's size in shared memory.
const void* LongRowKernel(DType input);
inline constexpr int kLongRowThreads = 256;
inline constexpr int kWindowBytes = 96 << 10;  // Some GPUs allow a thread block only 99 KiB.
inline constexpr int kHeldBytes = 32 << 10;    // What follows the first window waits in registers.

// Takes (DeviceMatrix). A thread block for each kCastBytes of input.
const void* CastKernel(DType input);
inline constexpr int kCastThreads = 256;
inline constexpr int kCastBytes = 16 << 10;

// Shared memory is permuted within lines of this size, so a kernel must get whole lines.
inline constexpr int kSharedLineBytes = 128;

}  // namespace quantd::cuda
