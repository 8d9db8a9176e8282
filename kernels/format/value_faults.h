// Values that cannot be quantized. Kernels only notice them; the words come from here, so every backend says
// the same thing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "kernels/format/layout.h"
#include "kernels/format/stored_parts.h"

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

// Where a slab begins in its tensor, so that errors give the tensor's own rows and columns.
struct Origin {
  int64_t row = 0;
  int64_t column = 0;
};

// The refusal for a slab, or OK. Over a whole tensor, the first slab with `non_finite` outranks an overflow
// in any.
absl::Status ExplainFaults(const ValueFaults& faults, const Layout& slab, const std::byte* input,
                           Origin origin);

// The refusal for a matrix in which a backend found NaN or infinity.
absl::Status ExplainNonFinite(DType dtype, int64_t rows, int64_t columns, const std::byte* input,
                              Origin origin);

// The refusal for quantized parts that a backend found unsound.
absl::Status ExplainUnsoundParts(const Layout& slab, const ConstPartPointers& parts, Origin origin);

}  // namespace quantd
