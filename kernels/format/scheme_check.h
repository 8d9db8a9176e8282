#pragma once

#include "absl/status/status.h"
#include "kernels/format/scheme.h"

namespace quantd {

// OK if every backend runs the scheme. Otherwise INVALID_SCHEME names the field, its value and what is
// allowed. Every enum must hold one of its named values.
absl::Status CheckScheme(const Scheme& scheme);

}  // namespace quantd
