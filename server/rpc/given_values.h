#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/jobs.h"
#include "quantd/v1/quantize.pb.h"

namespace quantd::rpc {

// The range, scales and offsets of a header, checked against the tensor's layout.
class GivenValues {
 public:
  static absl::StatusOr<GivenValues> Create(const v1::QuantizeHeader& header, const Layout& layout);

  bool has_range() const { return !low_.empty(); }

  // For the slab of that layout that starts at `first_row`.
  Given From(const Layout& layout, int64_t first_row) const;

 private:
  std::vector<float> low_;
  std::vector<float> high_;
  std::vector<float> scales_;
  std::vector<float> offsets_;
};

}  // namespace quantd::rpc
