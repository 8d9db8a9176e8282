// Decides each layer: exclusions, then its kind, an exact key, the patterns, the default, and last its shape.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/policy/matcher.h"
#include "server/policy/policy.h"

namespace quantd {

// The numbers are those of quantd.v1.Outcome.
enum class Outcome : uint8_t {
  kQuantized = 1,
  kExcluded,
  kNotLinear,
  kNoRule,
  kOutsideBlocks,
  kShapeSkipped,
  kKeptByRule
};

struct Decision {
  Outcome outcome = Outcome::kNoRule;
  int entry = -1;  // The deciding exclusion or rule, if there is one.
  int rival = -1;  // For compressed-tensors, a target of another group that matches too.
};

// Refers to the policy and the layers, which must outlive it.
class Resolution {
 public:
  // Fails only if matching exceeds its budget.
  static absl::StatusOr<Resolution> Create(const Policy& policy, std::span<const Layer> layers,
                                           MatchBudget& budget);

  const Policy& policy() const { return *policy_; }
  std::span<const Layer> layers() const { return layers_; }
  const Decision& decision(size_t layer) const { return decisions_[layer]; }
  const std::vector<EntryUse>& exclusion_uses() const { return exclusion_uses_; }
  const std::vector<EntryUse>& rule_uses() const { return rule_uses_; }

  // Null if no entry decided the layer.
  const Entry* DecidingEntry(size_t layer) const;
  // Null unless the layer is quantized.
  const Treatment* TreatmentOf(size_t layer) const;

  // The name as exclusions see it: relative to the list of blocks, if only those count. Nothing if it is
  // outside.
  std::optional<std::string_view> VisibleName(size_t layer) const;
  // The name as rules see it. It may point into `storage`.
  std::string_view RuleName(size_t layer, std::string& storage) const;

  // A scheme's exclusions of the output layer and of routers go by a Linear's name, and must not take one
  // that the caller has declared to be neither.
  ModuleKind KindForPatterns(size_t layer) const {
    const bool exempt = layers_[layer].declared_linear && policy_->dialect == Dialect::kScheme;
    return exempt ? ModuleKind::kOther : layers_[layer].kind;
  }

 private:
  Resolution(const Policy& policy, std::span<const Layer> layers);

  Decision Decide(int layer, Matcher& exclusions, Matcher& rules) const;

  const Policy* policy_;
  std::span<const Layer> layers_;
  std::string_view block_prefix_;
  int default_rule_;
  std::vector<Decision> decisions_;
  std::vector<EntryUse> exclusion_uses_;
  std::vector<EntryUse> rule_uses_;
};

}  // namespace quantd
