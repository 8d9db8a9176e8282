// The unit of work that travels through a stream's buffers, usually some rows of a job.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/device_matrix.h"

namespace quantd::cuda {

// A staged array starts at a multiple of a cache line of the device.
constexpr int64_t Aligned(int64_t bytes) { return RoundUp(bytes, 128); }

// The sizes or addresses of a piece's memory, by the way that it travels.
template <class T>
struct Regions {
  T input{};    // To the device.
  T tally{};    // There and back: what kernels add to.
  T output{};   // From the device.
  T scratch{};  // Nowhere.
};

class Piece {
 public:
  virtual ~Piece() = default;

  // Each is Aligned.
  virtual Regions<int64_t> bytes() const = 0;

  // The three steps of a piece's life: filling its input and tally, queueing its kernels, and taking its
  // results. Pieces are delivered in the order in which they were added to a pipeline.
  virtual void Stage(const Regions<std::byte*>& host) const = 0;
  virtual absl::Status Launch(const Regions<std::byte*>& device, cudaStream_t stream) const = 0;
  virtual void Deliver(const Regions<std::byte*>& host) const = 0;

  // What counts against the size of a batch. The regions together take at most twice this.
  int64_t load() const {
    const Regions<int64_t> sizes = bytes();
    return std::max(sizes.input, sizes.tally + sizes.output + sizes.scratch);
  }
};

}  // namespace quantd::cuda
