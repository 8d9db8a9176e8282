// Scales and offsets that a policy file gives.
#pragma once

#include <vector>

#include "server/policy/json_field.h"

namespace quantd {

// Four such lists fit in one reply.
inline constexpr size_t kMaxGivenScales = 250'000;

// A number, a list of them, or a column such as [[1], [2]]. Empty if the field is absent.
std::vector<float> ReadScale(const JsonField& field);

// Likewise; it must have as many values as `scale`, if that has any.
std::vector<float> ReadOffset(const JsonField& field, const std::vector<float>& scale);

}  // namespace quantd
