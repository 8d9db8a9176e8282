// A tally region that holds a Tally, and then ranges for kernels to widen.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/cuda/piece.h"

namespace quantd::cuda {

// The region's layout, at an address of the host or of the device.
struct StagedRanges {
  static int64_t Bytes(int64_t count) { return Aligned(sizeof(Tally)) + 2 * ArrayBytes(count); }

  StagedRanges(std::byte* region, int64_t ranges)
      : count(ranges),
        tally(reinterpret_cast<Tally*>(region)),
        low(reinterpret_cast<float*>(region + Aligned(sizeof(Tally)))),
        high(reinterpret_cast<float*>(region + Aligned(sizeof(Tally)) + ArrayBytes(ranges))) {}

  // Only at a host address.
  void Reset() const {
    std::construct_at(tally);
    std::fill_n(low, count, INFINITY);
    std::fill_n(high, count, -INFINITY);
  }

  int64_t count;
  Tally* tally;
  float* low;
  float* high;

 private:
  static int64_t ArrayBytes(int64_t count) { return Aligned(count * int64_t{sizeof(float)}); }
};

}  // namespace quantd::cuda
