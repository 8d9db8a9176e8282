#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/format/scheme.h"

namespace quantd {

struct Preset {
  std::string name;
  Scheme scheme;
  std::string_view matches;  // The library whose bytes it reproduces.
  std::string description;
};

// Every preset with a fixed name, and the usual members of each family.
std::span<const Preset> AllPresets();

// How the names of the families are formed, a line for each.
std::span<const std::string_view> PresetFamilies();

// Takes any letter case, and names without their "ct-". The error suggests the nearest name.
absl::StatusOr<Preset> FindPreset(std::string_view name);

}  // namespace quantd
