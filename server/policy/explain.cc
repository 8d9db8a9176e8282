#include "server/policy/explain.h"

#include "absl/strings/str_format.h"
#include "server/policy/spelling.h"
#include "server/policy/tensor_role.h"

namespace quantd {
namespace {

using Syntax = Pattern::Syntax;

constexpr size_t kMaxListedNames = 100;
constexpr size_t kMaxComparedNames = 20'000;

const char* WhyNotLinear(ModuleKind kind) {
  switch (kind) {
    case ModuleKind::kEmbedding:
      return "an embedding is not a Linear weight";
    case ModuleKind::kRouter:
      return "routers are kept";
    case ModuleKind::kFusedExperts:
      return "the layout of stacked experts is not known";
    case ModuleKind::kConv1dTransposed:
      return "a Conv1D weight is stored transposed";
    default:
      return "not a Linear weight";
  }
}

std::string WhyExcluded(const Entry& entry) {
  if (entry.pattern.syntax() == Syntax::kOutputLayers) return "the output layer is kept";
  if (entry.pattern.syntax() == Syntax::kRouters) return "routers are kept";
  return (entry.author == Author::kUser ? "excluded by " : "excluded by the default entry ") +
         Quote(entry.pattern.text());
}

std::string WhySelected(const Policy& policy, const Entry& rule) {
  const std::string& key = rule.pattern.text();
  switch (policy.dialect) {
    case Dialect::kScheme:
      return "the scheme selects every Linear weight";
    case Dialect::kTorchao:
      return rule.author == Author::kUser ? "its name contains " + Quote(key)
                                          : "the config takes every Linear";
    case Dialect::kCompressedTensors:
      return "the target " + Quote(key) + " of " + Quote(policy.treatments[rule.treatment].label);
    case Dialect::kTensorCast:
      return (key == policy.default_key ? "the default rule " : "the rule ") + Quote(key) + ": " +
             policy.treatments[rule.treatment].label;
  }
  __builtin_unreachable();
}

const char* HowCompared(Syntax syntax) {
  switch (syntax) {
    case Syntax::kExact:
      return "as an exact name";
    case Syntax::kGlob:
      return "as a wildcard over the whole name";
    case Syntax::kSubstring:
      return "as a substring";
    case Syntax::kSubstringOrGlob:
      return "as a substring or a wildcard";
    case Syntax::kRegex:
      return "as an expression from the name's start";
    case Syntax::kClass:
      return "by class";
    case Syntax::kOutputLayers:
    case Syntax::kRouters:
      return "by role";
  }
  __builtin_unreachable();
}

std::string WhyLost(const Resolution& resolution, size_t layer, bool is_exclusion, const Entry& loser) {
  const Outcome outcome = resolution.decision(layer).outcome;
  if (outcome == Outcome::kNotLinear) return "the layer is not a Linear";
  const Pattern& winner = resolution.DecidingEntry(layer)->pattern;
  const char* cause = "comes earlier";
  if (outcome == Outcome::kExcluded) {
    if (!is_exclusion) cause = "excludes the layer";
  } else if (winner.syntax() == Syntax::kExact) {
    cause = "is an exact name, and those come first";
  } else if (resolution.policy().dialect == Dialect::kCompressedTensors) {
    cause = loser.pattern.syntax() == Syntax::kClass ? "is an expression, and those come before classes"
                                                     : "comes earlier in the alphabet";
  }
  return absl::StrFormat("%s %s", Quote(winner.text()), cause);
}

void AddTrials(const Resolution& resolution, size_t layer, bool is_exclusion, std::string_view name,
               MatchBudget& budget, std::vector<Trial>& trials) {
  const Policy& policy = resolution.policy();
  const EntryTable& table = is_exclusion ? policy.exclusions : policy.rules;
  const Matcher matcher(table, !is_exclusion && policy.dialect == Dialect::kCompressedTensors, budget);
  const int exact = matcher.Exact(name);
  std::vector<int> order;
  for (int i = 0; i < std::ssize(table.entries()); ++i) {
    if (table[i].pattern.syntax() == Syntax::kExact && (i == exact || order.size() < kMaxListedNames))
      order.push_back(i);
  }
  order.insert(order.end(), matcher.patterns().begin(), matcher.patterns().end());

  const std::string subject = name == resolution.layers()[layer].name ? "" : " " + Quote(name);
  std::optional<Trial> fallback;
  for (const int index : order) {
    const Entry& entry = table[index];
    const bool matches =
        index == exact || budget.Matches(entry.pattern, name, resolution.KindForPatterns(layer));
    const bool won = &entry == resolution.DecidingEntry(layer);
    Trial trial{entry.pattern.text(), is_exclusion,
                won       ? Verdict::kWon
                : matches ? Verdict::kLost
                          : Verdict::kNoMatch,
                absl::StrFormat("%s%s %s", matches ? "matches" : "does not match", subject,
                                HowCompared(entry.pattern.syntax()))};
    if (matches && !won) trial.explanation += ", but " + WhyLost(resolution, layer, is_exclusion, entry);
    if (won && !matches) {
      trial.explanation = "is the default, and no other rule matches";
      fallback = std::move(trial);
    } else {
      trials.push_back(std::move(trial));
    }
  }
  if (fallback) trials.push_back(*std::move(fallback));
}

}  // namespace

std::string ExplainDecision(const Resolution& resolution, size_t layer) {
  const Policy& policy = resolution.policy();
  const Layer& module = resolution.layers()[layer];
  const Entry* entry = resolution.DecidingEntry(layer);
  switch (resolution.decision(layer).outcome) {
    case Outcome::kQuantized:
      return WhySelected(policy, *entry);
    case Outcome::kExcluded:
      return WhyExcluded(*entry);
    case Outcome::kNotLinear:
      return WhyNotLinear(module.kind);
    case Outcome::kNoRule:
      if (policy.rules.entries().empty()) return "there are no rules";
      return policy.dialect == Dialect::kTorchao ? "its name lacks " + Quote(policy.rules[0].pattern.text())
                                                 : "no rule matches";
    case Outcome::kOutsideBlocks:
      return "outside the diffusion transformer's blocks";
    case Outcome::kShapeSkipped: {
      const Treatment& treatment = policy.treatments[entry->treatment];
      return absl::StrFormat("%s needs %s", treatment.label,
                             treatment.shape_rule.Objection(module.shape[0], module.shape[1]));
    }
    case Outcome::kKeptByRule:
      return WhySelected(policy, *entry) + ", which quantizes no weights";
  }
  __builtin_unreachable();
}

absl::StatusOr<size_t> FindLayer(const Resolution& resolution, std::string_view name) {
  std::vector<std::string_view> names;
  std::string_view longer;
  const std::string suffix = "." + std::string(LayerName(name));
  for (size_t i = 0; i < resolution.layers().size(); ++i) {
    const Layer& layer = resolution.layers()[i];
    if (!layer.stored) continue;
    if (layer.name == name || layer.name == LayerName(name)) return i;
    if (longer.empty() && layer.name.ends_with(suffix)) longer = layer.name;
    if (names.size() < kMaxComparedNames) names.push_back(layer.name);
  }
  const std::string_view nearest = longer.empty() ? NearestSpelling(LayerName(name), names) : longer;
  return Error(Reason::kUnknownLayer,
               absl::StrFormat("there is no layer %s to explain%s", Quote(name),
                               nearest.empty() ? "" : "; did you mean " + Quote(nearest) + "?"));
}

absl::StatusOr<std::vector<Trial>> ExplainTrials(const Resolution& resolution, size_t layer,
                                                 MatchBudget& budget) {
  std::vector<Trial> trials;
  const std::optional<std::string_view> visible = resolution.VisibleName(layer);
  if (!visible) return trials;
  std::string storage;
  AddTrials(resolution, layer, /*is_exclusion=*/true, *visible, budget, trials);
  AddTrials(resolution, layer, /*is_exclusion=*/false, resolution.RuleName(layer, storage), budget, trials);
  QUANTD_RETURN_IF_ERROR(budget.status());
  return trials;
}

}  // namespace quantd
