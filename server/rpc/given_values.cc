#include "server/rpc/given_values.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"

namespace quantd::rpc {
namespace {

absl::Status Unused(const char* field) {
  return Error(
      Reason::kInvalidField,
      absl::StrFormat("%s is set, but the scheme does not use it; ListSchemes says what each needs", field));
}

// Copies `count` finite values.
absl::Status Take(const char* field, const google::protobuf::RepeatedField<float>& values, int64_t count,
                  const char* unit, std::vector<float>& out) {
  if (std::ssize(values) != count) {
    return Error(values.empty() ? Reason::kMissingField : Reason::kInvalidField,
                 absl::StrFormat("%s has %d values, but the scheme needs %d: one for %s", field,
                                 values.size(), count, unit));
  }
  for (int i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) continue;
    return Error(Reason::kInvalidField,
                 absl::StrFormat("%s[%d] is %g; it must be finite", field, i, values[i]));
  }
  out.assign(values.begin(), values.end());
  return absl::OkStatus();
}

const float* At(const std::vector<float>& values, int64_t index) {
  return values.empty() ? nullptr : values.data() + index;
}

}  // namespace

absl::StatusOr<GivenValues> GivenValues::Create(const v1::QuantizeHeader& header, const Layout& layout) {
  const bool needs_scales = layout.scheme().rule == Rule::kGiven;
  const bool needs_offsets = needs_scales && layout.scheme().zero == Zero::kOffset;
  if (header.has_range() && !layout.NeedsRange()) return Unused("range");
  if (!header.scales().empty() && !needs_scales) return Unused("scales");
  if (!header.offsets().empty() && !needs_offsets) return Unused("offsets");

  GivenValues given;
  if (header.has_range()) {
    const int64_t count = MeasureJob::ForRangeOf(layout, nullptr).ranges();
    const char* unit = layout.range_need() == RangeNeed::kColumns ? "each column" : "the tensor";
    QUANTD_RETURN_IF_ERROR(Take("range.low", header.range().low(), count, unit, given.low_));
    QUANTD_RETURN_IF_ERROR(Take("range.high", header.range().high(), count, unit, given.high_));
  }
  if (needs_scales) {
    QUANTD_RETURN_IF_ERROR(Take("scales", header.scales(), layout.blocks(), "each block", given.scales_));
  }
  if (needs_offsets) {
    QUANTD_RETURN_IF_ERROR(Take("offsets", header.offsets(), layout.blocks(), "each block", given.offsets_));
  }

  for (size_t i = 0; i < given.low_.size(); ++i) {
    if (given.low_[i] <= given.high_[i]) continue;
    return Error(Reason::kInvalidField,
                 absl::StrFormat("range.low[%d] is %g; it must not exceed its high of %g", i, given.low_[i],
                                 given.high_[i]));
  }
  for (size_t i = 0; i < given.scales_.size(); ++i) {
    if (given.scales_[i] > 0) continue;
    return Error(Reason::kInvalidField,
                 absl::StrFormat("scales[%d] is %g; it must be positive", i, given.scales_[i]));
  }
  return given;
}

Given GivenValues::From(const Layout& layout, int64_t first_row) const {
  const int64_t first_block = first_row / layout.block_rows() * layout.blocks_per_row();
  return {At(low_, 0), At(high_, 0), At(scales_, first_block), At(offsets_, first_block)};
}

}  // namespace quantd::rpc
