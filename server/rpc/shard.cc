#include "server/rpc/shard.h"

#include <numeric>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd::rpc {
namespace {

// A shard's extent along one dimension.
struct Extent {
  const char* unit;
  int64_t start;
  int64_t size;
  int64_t full;

  bool IsInside() const { return start >= 0 && size >= 0 && size <= full && start <= full - size; }
  bool IsWhole() const { return size == full; }
};

absl::Status CheckAligned(const Extent& extent, int64_t multiple) {
  const int64_t end = extent.start + extent.size;
  const bool aligned = extent.start % multiple == 0 && (end % multiple == 0 || end == extent.full);
  if (aligned || extent.size == 0) return absl::OkStatus();
  return Error(Reason::kMisalignedShard,
               absl::StrFormat("the shard has %s %d to %d of %d, but the scheme can be cut only at multiples "
                               "of %d %s",
                               extent.unit, extent.start, end - 1, extent.full, multiple, extent.unit));
}

absl::Status CheckColumns(const Layout& full, const Extent& columns) {
  const Scheme& scheme = full.scheme();
  if (scheme.block.columns != Block::kWhole) {
    return CheckAligned(columns, std::lcm(scheme.block.columns, ColumnMultiple(scheme)));
  }
  const bool measures_rows =
      !full.blocks_span_all_rows() && scheme.rule != Rule::kGiven && scheme.rule != Rule::kCast;
  if (!measures_rows || columns.IsWhole()) return CheckAligned(columns, ColumnMultiple(scheme));
  return Error(Reason::kMisalignedShard,
               absl::StrFormat("the shard has %d of %d columns, but the scheme takes each scale from a whole "
                               "row; cut the tensor between rows",
                               columns.size, columns.full));
}

}  // namespace

absl::StatusOr<Origin> PlaceShard(const Layout& full, std::span<const int64_t> shape,
                                  std::span<const int64_t> offset, bool has_range) {
  const auto outside = [&] {
    return Error(Reason::kInvalidShape,
                 absl::StrFormat("a shard of shape %s at offset %s does not lie inside [%d, %d]",
                                 FormatShape(shape), FormatShape(offset), full.rows(), full.columns()));
  };
  if (shape.size() != 2 || offset.size() != 2) return outside();
  const Extent rows{"rows", offset[0], shape[0], full.rows()};
  const Extent columns{"columns", offset[1], shape[1], full.columns()};
  if (!rows.IsInside() || !columns.IsInside()) return outside();

  const bool whole = rows.IsWhole() && columns.IsWhole();
  if (!whole && !full.CanBeCut()) {
    return Error(
        Reason::kMisalignedShard,
        "HQQ takes no shards, since its stopping test couples all the values; send the whole tensor");
  }
  QUANTD_RETURN_IF_ERROR(CheckAligned(rows, full.row_multiple()));
  QUANTD_RETURN_IF_ERROR(CheckColumns(full, columns));

  const bool holds_its_range = full.range_need() == RangeNeed::kColumns ? rows.IsWhole() : whole;
  if (full.NeedsRange() && !has_range && !holds_its_range) {
    return Error(
        Reason::kMissingField,
        "the scheme's scale depends on values outside this shard; Measure every shard, and set range "
        "to the minimum and maximum over all of them");
  }
  return Origin{rows.start, columns.start};
}

}  // namespace quantd::rpc
