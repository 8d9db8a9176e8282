// Policy files in TensorCast's terms: actions that build a table, or the table itself.
#pragma once

#include "server/policy/json_field.h"
#include "server/policy/policy.h"

namespace quantd {

// Faults go into the field's status. With `default_exclusion`, a policy that has no exclusions keeps lm_head.
Policy ReadTensorCastPolicy(const JsonField& root, bool default_exclusion);

}  // namespace quantd
