// SGLang's --torchao-config strings.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/policy/policy.h"

namespace quantd {

struct TorchaoConfig {
  std::string text;  // Empty quantizes nothing.
  // Whether to read it as SGLang does, by substrings, and not only in its documented forms.
  bool lenient = false;
  // What a layer's name must contain; by default "proj". Empty takes every Linear.
  std::optional<std::string> filter;
};

absl::StatusOr<Policy> ReadTorchaoConfig(const TorchaoConfig& config);

}  // namespace quantd
