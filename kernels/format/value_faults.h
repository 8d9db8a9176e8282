// Values that cannot be quantized. Kernels only notice them; the words come from here, so every backend says
// the same thing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "kernels/format/layout.h"

namespace quantd {

struct ValueFaults {
  static constexpr int64_t kNoRow = std::numeric_limits<int64_t>::max();

  bool non_finite = false;  // The input holds NaN or infinity.
  int64_t overflow_row =
      kNoRow;  // The first row whose scale, zero or cast is not finite. Moot if `non_finite`.

  bool any() const { return non_finite || overflow_row != kNoRow; }
  void NoteOverflow(int64_t row) { overflow_row = std::min(overflow_row, row); }
  void Merge(const ValueFaults& other) {
    non_finite = non_finite || other.non_finite;
    NoteOverflow(other.overflow_row);
  }
};

// The refusal for a slab that begins at `first_row` of its tensor, or OK. Over a whole tensor, the first slab
// with `non_finite` outranks an overflow in any slab.
absl::Status ExplainFaults(const ValueFaults& faults, const Layout& slab, const std::byte* input,
                           int64_t first_row);

// Element `index` of an array of working floats, which need not be aligned.
float LoadFloat(DType dtype, const std::byte* values, int64_t index);

}  // namespace quantd
