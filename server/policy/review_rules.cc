#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "server/policy/explain.h"
#include "server/policy/review.h"
#include "server/policy/spelling.h"

namespace quantd {
namespace {

using Syntax = Pattern::Syntax;

constexpr size_t kMaxVocabulary = 2'000;
constexpr int kMaxCorrections = 20;

// Corrects the words of a pattern by those of the model's names.
class Corrector {
 public:
  explicit Corrector(std::span<const Layer> layers) : layers_(layers) {}

  // Nothing if every word occurs in the model, or one is far from all.
  std::string Correct(std::string_view pattern) {
    if (++corrections_ > kMaxCorrections) return "";
    if (corrections_ == 1) CollectWords();
    const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    std::string corrected;
    for (auto at = pattern.begin(); at != pattern.end();) {
      const auto end = std::max(std::find_if_not(at, pattern.end(), in_word), at + 1);
      std::string_view word(at, end);
      const auto holds = [&](std::string_view known) { return known.find(word) != std::string_view::npos; };
      if (word.size() > 2 && !absl::ascii_isdigit(word[0]) && std::ranges::none_of(words_, holds)) {
        word = NearestSpelling(word, words_);
        if (word.empty()) return "";
      }
      corrected += word;
      at = end;
    }
    return corrected == pattern ? "" : corrected;
  }

 private:
  void CollectWords() {
    std::set<std::string_view> words;
    for (const Layer& layer : layers_) {
      for (std::string_view name = layer.name; !name.empty() && words.size() < kMaxVocabulary;
           name = Parent(name)) {
        const std::string_view piece = LastPiece(name);
        if (!piece.empty() && !absl::ascii_isdigit(piece[0])) words.insert(piece);
      }
    }
    words_.assign(words.begin(), words.end());
  }

  std::span<const Layer> layers_;
  std::vector<std::string_view> words_;
  int corrections_ = 0;
};

std::string AdviseOnSyntax(const Pattern& pattern, Dialect dialect) {
  switch (pattern.syntax()) {
    case Syntax::kExact:
      return dialect == Dialect::kCompressedTensors
                 ? "compressed-tensors has no substrings or wildcards: give a whole name, a re: expression, "
                   "Linear or Embedding"
                 : "without * or ? it must equal a layer's whole name";
    case Syntax::kGlob:
    case Syntax::kSubstringOrGlob:
      return "a wildcard must match a layer's whole name, which has no \".weight\"";
    case Syntax::kRegex:
      return "an expression must match from the name's start, so it may need a leading .*";
    default:
      return "compare it with the layers' names, which have no \".weight\"; or remove it";
  }
}

Finding MatchesNothing(const Resolution& resolution, const char* noun, const Pattern& pattern,
                       Corrector& corrector) {
  const std::string corrected = corrector.Correct(pattern.text());
  return {"RULE_MATCHES_NOTHING", absl::StrFormat("the %s %s matches nothing", noun, Quote(pattern.text())),
          corrected.empty() ? AdviseOnSyntax(pattern, resolution.policy().dialect)
                            : "did you mean " + Quote(corrected) + "?"};
}

Finding LostLayer(const Resolution& resolution, std::string_view reason, const std::string& problem,
                  int layer, std::string remedy) {
  const std::string name(resolution.layers()[layer].name);
  return {reason,
          absl::StrFormat("%s, such as %s (%s)", problem, Quote(name), ExplainDecision(resolution, layer)),
          std::move(remedy), name, 1};
}

void ReviewRule(const Resolution& resolution, int index, Corrector& corrector,
                std::vector<Finding>& findings) {
  const Policy& policy = resolution.policy();
  const Entry& rule = policy.rules[index];
  const EntryUse& use = resolution.rule_uses()[index];
  if (use.layers > 0 ||
      (rule.author != Author::kUser && (rule.author != Author::kLmHeadKey || use.first_match < 0)))
    return;
  const char* noun = policy.dialect == Dialect::kTorchao ? "filter" : "rule";
  const std::string subject = absl::StrFormat("the %s %s", noun, Quote(rule.pattern.text()));
  if (use.first_match >= 0) {
    // A rule that takes only an absent output layer is reported with the tied embeddings.
    if (resolution.DecidingEntry(use.first_match) == &rule) return;
    const char* remedy =
        resolution.decision(use.first_match).outcome == Outcome::kExcluded
            ? R"(exclusions always win: narrow that one; a policy's own "exclude" list replaces the default)"
        : policy.dialect == Dialect::kTensorCast ? "move it before the rule that wins, or remove it"
                                                 : "narrow the target that wins, or remove this one";
    findings.push_back(LostLayer(resolution, "RULE_SHADOWED", subject + " loses every layer that it matches",
                                 use.first_match, remedy));
  } else if (use.other_match >= 0) {
    findings.push_back(LostLayer(resolution, "RULE_MATCHES_NOTHING",
                                 subject + " matches only layers that are not Linear", use.other_match,
                                 "remove it; or, if that layer is a Linear, override its role"));
  } else if (rule.pattern.text() != policy.default_key) {
    findings.push_back(MatchesNothing(resolution, noun, rule.pattern, corrector));
  }
}

void ReviewRivals(const Resolution& resolution, std::vector<Finding>& findings) {
  std::map<std::pair<int, int>, Tally> contested;
  for (size_t i = 0; i < resolution.layers().size(); ++i) {
    const Decision& decision = resolution.decision(i);
    if (decision.rival >= 0) contested[{decision.entry, decision.rival}].Add(resolution.layers()[i].name);
  }
  const EntryTable& rules = resolution.policy().rules;
  for (const auto& [pair, tally] : contested) {
    findings.push_back(tally.Report(
        "TARGETS_OVERLAP",
        absl::StrFormat(
            "the target %s wins over %s of another group, but vLLM takes whichever is first in the file",
            Quote(rules[pair.first].pattern.text()), Quote(rules[pair.second].pattern.text())),
        "narrow the targets until each layer matches one group"));
  }
}

void ReviewAttention(const Resolution& resolution, std::vector<Finding>& findings) {
  const AttentionTable& table = resolution.policy().attention;
  if (table.empty()) return;
  const std::set<int64_t> indices = DecoderLayerIndices(resolution.layers());
  for (const auto& [index, config] : table) {
    if (index == kEveryLayer || indices.contains(index)) continue;
    findings.push_back({"RULE_MATCHES_NOTHING",
                        absl::StrFormat("attention has an entry for layer %d, which the model lacks", index),
                        "layers count from 0; correct or remove it"});
  }
  Tally latent;
  for (size_t i = 0; i < resolution.layers().size(); ++i) {
    const std::string_view name = resolution.layers()[i].name;
    if (LastPiece(name) != "kv_b_proj" || resolution.TreatmentOf(i) != nullptr) continue;
    const std::optional<int64_t> index = DecoderLayerIndex(name);
    if (index && AttentionKeyFor(table, *index)) latent.Add(name);
  }
  if (latent.empty() || resolution.policy().dialect != Dialect::kTensorCast) return;
  findings.push_back(latent.Report(
      "ATTENTION_NEEDS_KV_B_PROJ",
      "quantized latent attention uses the weight scale of kv_b_proj, and cannot run with that layer kept",
      "quantize kv_b_proj, or leave attention alone"));
}

}  // namespace

void ReviewRules(const Resolution& resolution, std::vector<Finding>& findings) {
  const Policy& policy = resolution.policy();
  Corrector corrector(resolution.layers());
  bool has_backbone = false;
  int64_t backbone_layers = 0;
  for (int i = 0; i < std::ssize(policy.rules.entries()); ++i) {
    ReviewRule(resolution, i, corrector, findings);
    if (policy.rules[i].author != Author::kBackboneKey) continue;
    has_backbone = true;
    backbone_layers += resolution.rule_uses()[i].layers;
  }
  if (has_backbone && backbone_layers == 0) {
    findings.push_back({"RULE_MATCHES_NOTHING", "backbone_action reaches no layer",
                        "its keys look for self_attn, attn.qkv, attn.proj and mlp projections; write rules "
                        "for this model's names"});
  }
  for (size_t i = 0; i < policy.exclusions.entries().size(); ++i) {
    const EntryUse& use = resolution.exclusion_uses()[i];
    if (policy.exclusions[i].author == Author::kUser && use.first_match < 0 && use.other_match < 0) {
      findings.push_back(MatchesNothing(resolution, "exclusion", policy.exclusions[i].pattern, corrector));
    }
  }
  ReviewRivals(resolution, findings);
  ReviewAttention(resolution, findings);
}

}  // namespace quantd
