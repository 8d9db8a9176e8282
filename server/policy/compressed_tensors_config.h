// The quantization_config of compressed-tensors.
#pragma once

#include "server/policy/json_field.h"
#include "server/policy/policy.h"

namespace quantd {

// Faults go into the field's status.
Policy ReadCompressedTensorsConfig(const JsonField& config);

}  // namespace quantd
