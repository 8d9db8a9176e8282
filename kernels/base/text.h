#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/string_view.h"

namespace quantd {

// In Debian's Abseil, absl::string_view is not std::string_view.
inline absl::string_view AbslView(std::string_view text) { return {text.data(), text.size()}; }

// Such as "1.5 MiB".
std::string FormatBytes(int64_t bytes);

// Such as "[4096, 128]". Shapes of absurd rank are shortened.
std::string FormatShape(std::span<const int64_t> shape);

// The fewest insertions, deletions and changes that turn one into the other, whatever the letter case.
size_t EditDistance(std::string_view a, std::string_view b);

}  // namespace quantd
