// Text for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace quantd::client {

// The text with control characters, direction overrides and invalid UTF-8 escaped, so that a terminal shows
// it and does not obey it.
std::string Printable(std::string_view text);

// Printable, in quotes, and shortened if it is very long.
std::string Quote(std::string_view text);

// Such as "1.5 MiB".
std::string FormatBytes(int64_t bytes);

// The same status, details included, with "context: " before its message.
absl::Status WithContext(std::string_view context, const absl::Status& status);

}  // namespace quantd::client
