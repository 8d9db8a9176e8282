// Decisions in words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/policy/resolver.h"

namespace quantd {

// The numbers are those of quantd.v1.Verdict.
enum class Verdict : uint8_t { kWon = 1, kNoMatch, kLost };

struct Trial {
  std::string rule;
  bool is_exclusion = false;
  Verdict verdict = Verdict::kNoMatch;
  std::string explanation;
};

// Why the layer is quantized or left alone.
std::string ExplainDecision(const Resolution& resolution, size_t layer);

// The index of the layer with this name, or with this weight. The error gives the nearest name.
absl::StatusOr<size_t> FindLayer(const Resolution& resolution, std::string_view name);

// Each exclusion and rule in the order of trial. Of the exact names that differ, only the first hundred are
// listed.
absl::StatusOr<std::vector<Trial>> ExplainTrials(const Resolution& resolution, size_t layer,
                                                 MatchBudget& budget);

}  // namespace quantd
