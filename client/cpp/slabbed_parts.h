#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "quantd/v1/scheme.pb.h"

namespace quantd::client {

// Puts a quantized tensor's parts in the order in which they travel: slabs of rows, each with its share of
// every part. The server then needs memory for a few slabs only.
class SlabbedParts {
 public:
  // Fills `out` from `offset` on in the part with that index.
  using PartReader = std::function<absl::Status(int part, int64_t offset, std::span<std::byte> out)>;

  // `layout` is the server's answer for `tensor`.
  static absl::StatusOr<SlabbedParts> Create(const v1::TensorSpec& tensor,
                                             const v1::GetLayoutResponse& layout);

  int64_t slab_rows() const { return slab_rows_; }  // For the header.
  int64_t bytes() const;

  // Fills `out` with what travels from `offset` on. That must end within bytes().
  absl::Status Read(int64_t offset, std::span<std::byte> out, const PartReader& read_part) const;

 private:
  struct Geometry {
    int64_t planes = 1;
    int64_t rows_per_record = 1;
    int64_t record_bytes = 0;

    // In one plane.
    int64_t BytesOf(int64_t rows) const;
    int64_t OffsetOf(int64_t row) const { return rows_per_record == 0 ? 0 : BytesOf(row); }
  };

  // Bytes that are consecutive both in a part and as they travel.
  struct Run {
    int part = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  int64_t SlabBytes(int64_t rows) const;
  Run RunAt(int64_t offset) const;

  std::vector<Geometry> parts_;
  int64_t rows_ = 0;
  int64_t slab_rows_ = 1;
};

}  // namespace quantd::client
