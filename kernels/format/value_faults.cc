#include "kernels/format/value_faults.h"

#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/format/rounding.h"

namespace quantd {
namespace {

absl::Status ExplainNonFinite(const Layout& slab, const std::byte* input, int64_t first_row) {
  for (int64_t i = 0; i < slab.rows() * slab.columns(); ++i) {
    const float value = LoadFloat(slab.recipe().input, input, i);
    if (std::isfinite(value)) continue;
    const int64_t row = first_row + i / slab.columns();
    const int64_t column = i % slab.columns();
    return ErrorAt(Reason::kNonFiniteValue, {row, column},
                   absl::StrFormat("%s at row %d, column %d; only finite values can be quantized",
                                   std::isnan(value) ? "NaN" : "infinity", row, column));
  }
  return Error(Reason::kDeviceFailed, "the device reported a NaN or infinity that the input does not hold");
}

absl::Status ExplainOverflow(const Recipe& recipe, int64_t row) {
  const bool cast = recipe.rule == Rule::kCast;
  const DType dtype = cast ? CastTarget(recipe) : recipe.scale_storage;
  return ErrorAt(
      Reason::kValueOutOfRange, {row},
      absl::StrFormat("row %d %s that %s cannot hold (its largest is %s); use a scheme with a wider range",
                      row, cast ? "has a value" : "needs a range, scale or offset", DTypeName(dtype),
                      dtype == DType::kF16 ? "65504" : "3.4e38"));
}

}  // namespace

absl::Status ExplainFaults(const ValueFaults& faults, const Layout& slab, const std::byte* input,
                           int64_t first_row) {
  if (faults.non_finite) return ExplainNonFinite(slab, input, first_row);
  if (faults.overflow_row == ValueFaults::kNoRow) return absl::OkStatus();
  return ExplainOverflow(slab.recipe(), first_row + faults.overflow_row);
}

float LoadFloat(DType dtype, const std::byte* values, int64_t index) {
  const int64_t bytes = WorkingFloatBytes(dtype);
  uint32_t stored = 0;
  std::memcpy(&stored, values + index * bytes, bytes);
  return FromStorage<float>(dtype, stored);
}

}  // namespace quantd
