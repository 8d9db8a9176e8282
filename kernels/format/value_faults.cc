#include "kernels/format/value_faults.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"

namespace quantd {
namespace {

absl::Status ExplainOverflow(const Recipe& recipe, int64_t row) {
  const bool cast = recipe.rule == Rule::kCast;
  const DType dtype = cast ? CastTarget(recipe) : recipe.scale_storage;
  return ErrorAt(
      Reason::kValueOutOfRange, {row},
      absl::StrFormat("row %d %s that %s cannot hold (its largest is %s); use a scheme with a wider range",
                      row, cast ? "has a value" : "needs a range, scale or offset", DTypeName(dtype),
                      dtype == DType::kF16 ? "65504" : "3.4e38"));
}

absl::Status FalseAlarm() {
  return Error(Reason::kDeviceFailed, "the device reported a NaN or infinity that the input does not hold");
}

}  // namespace

absl::Status ExplainFaults(const ValueFaults& faults, const Layout& slab, const std::byte* input,
                           Origin origin) {
  if (faults.non_finite)
    return ExplainNonFinite(slab.recipe().input, slab.rows(), slab.columns(), input, origin);
  if (faults.overflow_row == ValueFaults::kNoRow) return absl::OkStatus();
  return ExplainOverflow(slab.recipe(), origin.row + faults.overflow_row);
}

absl::Status ExplainNonFinite(DType dtype, int64_t rows, int64_t columns, const std::byte* input,
                              Origin origin) {
  for (int64_t i = 0; i < rows * columns; ++i) {
    const float value = LoadFloat(dtype, input, i);
    if (std::isfinite(value)) continue;
    const int64_t row = origin.row + i / columns;
    const int64_t column = origin.column + i % columns;
    return ErrorAt(Reason::kNonFiniteValue, {row, column},
                   absl::StrFormat("%s at row %d, column %d; only finite values can be quantized",
                                   std::isnan(value) ? "NaN" : "infinity", row, column));
  }
  return FalseAlarm();
}

absl::Status ExplainUnsoundParts(const Layout& slab, const ConstPartPointers& parts, Origin origin) {
  for (int64_t i = 0; i < slab.rows() * slab.columns(); ++i) {
    const StoredValue value = ReadStoredValue(slab, parts, i / slab.columns(), i % slab.columns());
    if (value.IsSound()) continue;
    const int64_t row = origin.row + i / slab.columns();
    const int64_t column = origin.column + i % slab.columns();
    const char* problem = !std::isfinite(value.code)    ? "a code that is NaN or infinity"
                          : !std::isfinite(value.scale) ? "a scale that is not finite"
                          : !std::isfinite(value.zero)  ? "a zero that is not finite"
                                                        : "a global scale that is not finite and positive";
    return ErrorAt(Reason::kNonFiniteValue, {row, column},
                   absl::StrFormat("row %d, column %d has %s; the parts are damaged, or of another scheme",
                                   row, column, problem));
  }
  return FalseAlarm();
}

}  // namespace quantd
