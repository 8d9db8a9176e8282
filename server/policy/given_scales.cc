#include "server/policy/given_scales.h"

#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"

namespace quantd {
namespace {

std::vector<float> ReadValues(const JsonField& field, bool positive) {
  if (!field) return {};
  const std::vector<JsonField> items = field.Is(Json::Kind::kList) ? field.Items() : std::vector{field};
  if (items.empty() || items.size() > kMaxGivenScales) {
    field.Fail(absl::StrFormat("it has %d values; it must have 1 to %d", items.size(), kMaxGivenScales));
    return {};
  }
  std::vector<float> values;
  for (const JsonField& item : items) {
    const bool in_column = item.Is(Json::Kind::kList) && item.Items().size() == 1;
    const double value = in_column ? item.Items()[0].Number() : item.Number();
    const bool finite = std::abs(value) <= std::numeric_limits<float>::max();
    if (!finite || (positive && static_cast<float>(value) <= 0)) {
      item.Fail(absl::StrFormat("it is %g, but must be finite%s as an f32", value,
                                positive ? " and positive" : ""));
      return {};
    }
    values.push_back(static_cast<float>(value));
  }
  return values;
}

}  // namespace

std::vector<float> ReadScale(const JsonField& field) { return ReadValues(field, /*positive=*/true); }

std::vector<float> ReadOffset(const JsonField& field, const std::vector<float>& scale) {
  std::vector<float> offset = ReadValues(field, /*positive=*/false);
  if (!offset.empty() && !scale.empty() && offset.size() != scale.size()) {
    field.Fail(absl::StrFormat("it has %d values, but its scale has %d", offset.size(), scale.size()));
  }
  return offset;
}

}  // namespace quantd
