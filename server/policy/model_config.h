#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quantd {

// What planning needs from a model's config.json.
struct ModelConfig {
  std::string model_type;  // Empty if it is not known.

  // Empty text means that the model has no config.
  static absl::StatusOr<ModelConfig> Parse(std::string_view text);
};

}  // namespace quantd
