#include "server/policy/resolver.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

constexpr const char* kWrapper = "_inner.";

std::string_view BlockPrefix(std::span<const Layer> layers) {
  constexpr std::string_view kPreferred = "transformer_blocks.";
  const bool present =
      std::ranges::any_of(layers, [&](const Layer& layer) { return layer.name.starts_with(kPreferred); });
  return present ? kPreferred : "blocks.";
}

bool IsQuantizable(ModuleKind kind, Dialect dialect) {
  return kind == ModuleKind::kLinear ||
         (kind == ModuleKind::kEmbedding && dialect == Dialect::kCompressedTensors);
}

}  // namespace

Resolution::Resolution(const Policy& policy, std::span<const Layer> layers)
    : policy_(&policy),
      layers_(layers),
      block_prefix_(policy.blocks_only ? BlockPrefix(layers) : ""),
      default_rule_(policy.rules.Find(policy.default_key)) {}

absl::StatusOr<Resolution> Resolution::Create(const Policy& policy, std::span<const Layer> layers,
                                              MatchBudget& budget) {
  Resolution resolution(policy, layers);
  Matcher exclusions(policy.exclusions, /*by_text=*/false, budget);
  Matcher rules(policy.rules, /*by_text=*/policy.dialect == Dialect::kCompressedTensors, budget);
  resolution.decisions_.reserve(layers.size());
  for (int layer = 0; layer < std::ssize(layers); ++layer) {
    resolution.decisions_.push_back(resolution.Decide(layer, exclusions, rules));
    QUANTD_RETURN_IF_ERROR(budget.status());
  }
  resolution.exclusion_uses_ = std::move(exclusions.uses());
  resolution.rule_uses_ = std::move(rules.uses());
  return resolution;
}

Decision Resolution::Decide(int layer, Matcher& exclusions, Matcher& rules) const {
  const std::optional<std::string_view> visible = VisibleName(layer);
  if (!visible) return {Outcome::kOutsideBlocks};
  const ModuleKind kind = KindForPatterns(layer);
  const bool quantizable = IsQuantizable(layers_[layer].kind, policy_->dialect);
  const bool counts = quantizable && layers_[layer].stored;
  std::string storage;
  const std::string_view name = RuleName(layer, storage);

  const int exclusion = exclusions.First(*visible, kind);
  exclusions.Record(*visible, kind, layer, quantizable, exclusion);
  if (exclusion >= 0 || !quantizable) {
    rules.Record(name, kind, layer, quantizable, std::nullopt);
    if (exclusion < 0) return {Outcome::kNotLinear};
    if (counts) ++exclusions.uses()[exclusion].layers;
    return {Outcome::kExcluded, exclusion};
  }

  int rule = rules.First(name, kind);
  rules.Record(name, kind, layer, quantizable, rule);
  if (rule < 0) rule = default_rule_;
  if (rule < 0) return {Outcome::kNoRule};
  if (counts) ++rules.uses()[rule].layers;
  const Treatment& treatment = policy_->treatments[policy_->rules[rule].treatment];
  const int rival = policy_->dialect == Dialect::kCompressedTensors ? rules.Rival(name, kind, rule) : -1;
  if (treatment.keeps_weights) return {Outcome::kKeptByRule, rule, rival};
  const std::span<const int64_t> shape = layers_[layer].shape;
  if (shape.size() == 2 && !treatment.shape_rule.Objection(shape[0], shape[1]).empty())
    return {Outcome::kShapeSkipped, rule};
  return {Outcome::kQuantized, rule, rival};
}

const Entry* Resolution::DecidingEntry(size_t layer) const {
  const Decision& decision = decisions_[layer];
  if (decision.entry < 0) return nullptr;
  return &(decision.outcome == Outcome::kExcluded ? policy_->exclusions : policy_->rules)[decision.entry];
}

const Treatment* Resolution::TreatmentOf(size_t layer) const {
  if (decisions_[layer].outcome != Outcome::kQuantized || !layers_[layer].stored) return nullptr;
  return &policy_->treatments[DecidingEntry(layer)->treatment];
}

std::optional<std::string_view> Resolution::VisibleName(size_t layer) const {
  const std::string_view name = layers_[layer].name;
  if (!name.starts_with(block_prefix_)) return std::nullopt;
  return name.substr(block_prefix_.size());
}

std::string_view Resolution::RuleName(size_t layer, std::string& storage) const {
  const std::string_view name = VisibleName(layer).value_or(layers_[layer].name);
  if (!policy_->strip_inner || name.find(kWrapper) == std::string_view::npos) return name;
  storage = absl::StrReplaceAll(AbslView(name), {{kWrapper, ""}});
  return storage;
}

}  // namespace quantd
