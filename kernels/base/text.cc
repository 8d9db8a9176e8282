#include "kernels/base/text.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace quantd {

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; amount /= 1024) ++unit;
  return absl::StrFormat("%.4g %s", amount, kUnits[unit]);
}

std::string FormatShape(std::span<const int64_t> shape) {
  const std::span<const int64_t> shown = shape.first(std::min<size_t>(shape.size(), 8));
  return absl::StrFormat("[%s%s]", absl::StrJoin(shown, ", "), shown.size() < shape.size() ? ", ..." : "");
}

}  // namespace quantd
