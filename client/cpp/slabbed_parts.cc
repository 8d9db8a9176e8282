#include "client/cpp/slabbed_parts.h"

#include <algorithm>
#include <bit>

#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

constexpr int64_t kSlabValues = int64_t{1} << 19;

}  // namespace

absl::StatusOr<SlabbedParts> SlabbedParts::Create(const v1::TensorSpec& tensor,
                                                  const v1::GetLayoutResponse& layout) {
  const auto impossible = [&] {
    return BadReply("the layout of tensor " + Quote(tensor.name()) + " is impossible");
  };
  const int64_t multiple = layout.row_multiple();
  if (tensor.shape_size() != 2 || !DataBytes(tensor) || tensor.shape(1) == 0 || multiple < 1 ||
      multiple > kSlabValues) {
    return impossible();
  }

  SlabbedParts slabbed;
  slabbed.rows_ = tensor.shape(0);
  for (const v1::PartLayout& part : layout.parts()) {
    const Geometry geometry{part.planes(), part.rows_per_record(), part.record_bytes()};
    const int64_t each = geometry.rows_per_record;
    if (geometry.planes < 1 || geometry.record_bytes < 1 || each < 0 || (each > 0 && multiple % each != 0)) {
      return impossible();
    }
    int64_t bytes = Geometry{1, each, 1}.BytesOf(slabbed.rows_);
    if (__builtin_mul_overflow(bytes, geometry.record_bytes, &bytes) ||
        __builtin_mul_overflow(bytes, geometry.planes, &bytes) || bytes != DataBytes(part.spec())) {
      return impossible();
    }
    slabbed.parts_.push_back(geometry);
  }
  if (slabbed.parts_.empty()) return impossible();

  // Each plane costs a read for each slab, so transposed codes get larger slabs.
  const int64_t values = slabbed.parts_[0].planes > 1 ? 2 * kSlabValues : kSlabValues;
  // A power of two, so that the slabs line up with the blocks of any scheme that is applied next.
  const uint64_t multiples =
      std::bit_floor<uint64_t>(std::max<int64_t>(values / tensor.shape(1) / multiple, 1));
  slabbed.slab_rows_ = std::clamp<int64_t>(slabbed.rows_, 1, static_cast<int64_t>(multiples) * multiple);
  return slabbed;
}

int64_t SlabbedParts::Geometry::BytesOf(int64_t rows) const {
  if (rows == 0) return 0;
  return rows_per_record == 0 ? record_bytes : (rows + rows_per_record - 1) / rows_per_record * record_bytes;
}

int64_t SlabbedParts::SlabBytes(int64_t rows) const {
  int64_t bytes = 0;
  for (const Geometry& part : parts_) bytes += part.planes * part.BytesOf(rows);
  return bytes;
}

int64_t SlabbedParts::bytes() const {
  return (rows_ / slab_rows_ * SlabBytes(slab_rows_)) + SlabBytes(rows_ % slab_rows_);
}

SlabbedParts::Run SlabbedParts::RunAt(int64_t offset) const {
  const int64_t slab_bytes = SlabBytes(slab_rows_);
  const int64_t first_row = offset / slab_bytes * slab_rows_;
  const int64_t rows = std::min(slab_rows_, rows_ - first_row);
  offset %= slab_bytes;
  for (int index = 0;; ++index) {
    const Geometry& part = parts_[index];
    const int64_t run = part.BytesOf(rows);
    if (offset >= part.planes * run) {
      offset -= part.planes * run;
      continue;
    }
    if (rows == rows_) return {index, offset, (part.planes * run) - offset};
    const int64_t start = (offset / run * part.BytesOf(rows_)) + part.OffsetOf(first_row);
    return {index, start + (offset % run), run - (offset % run)};
  }
}

absl::Status SlabbedParts::Read(int64_t offset, std::span<std::byte> out, const PartReader& read_part) const {
  while (!out.empty()) {
    const Run run = RunAt(offset);
    const int64_t count = std::min(run.bytes, std::ssize(out));
    QUANTD_TRY(read_part(run.part, run.offset, out.first(count)));
    out = out.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

}  // namespace quantd::client
