#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantd::client {

struct FoldedName {
  std::string
      text;  // Such as "layers.{0..2,5}.mlp.up_proj". It stands for exactly the names that it replaces.
  size_t first = 0;  // The index of the first of those.
  int64_t count = 0;
};

// Joins names that differ only in their numbered pieces and have the same group. The result is in order of
// `first`.
std::vector<FoldedName> FoldNames(std::span<const std::string_view> names, std::span<const int> groups);

}  // namespace quantd::client
