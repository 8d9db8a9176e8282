#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/format/scheme.h"

namespace quantd {

struct Preset {
  std::string_view name;
  Scheme scheme;
  std::string_view matches;  // The library whose bytes it reproduces.
  std::string_view description;
};

std::span<const Preset> AllPresets();

// Takes any letter case, and names without their "ct-". The error lists the presets.
absl::StatusOr<Preset> FindPreset(std::string_view name);

}  // namespace quantd
