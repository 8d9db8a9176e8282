// Which pieces of a tensor can be quantized on their own.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/format/layout.h"
#include "kernels/format/value_faults.h"

namespace quantd::rpc {

// Where the shard starts; or an error if it lies outside the tensor, or if its parts would differ from its
// share of the tensor's.
absl::StatusOr<Origin> PlaceShard(const Layout& full, std::span<const int64_t> shape,
                                  std::span<const int64_t> offset, bool has_range);

}  // namespace quantd::rpc
