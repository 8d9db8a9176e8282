#include "server/policy/pattern.h"

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"

namespace quantd {
namespace {

constexpr std::string_view kRegexPrefix = "re:";

bool HasAnyOf(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != std::string_view::npos;
}

}  // namespace

absl::StatusOr<Pattern> Pattern::Exclusion(std::string_view text) {
  if (text.starts_with(kRegexPrefix)) return Create(Syntax::kRegex, text);
  return Create(HasAnyOf(text, "*?[") ? Syntax::kSubstringOrGlob : Syntax::kSubstring, text);
}

absl::StatusOr<Pattern> Pattern::Key(std::string_view text) {
  return Create(HasAnyOf(text, "*?") ? Syntax::kGlob : Syntax::kExact, text);
}

absl::StatusOr<Pattern> Pattern::Target(std::string_view text) {
  if (text.starts_with(kRegexPrefix)) return Create(Syntax::kRegex, text);
  return Create(text == "Linear" || text == "Embedding" ? Syntax::kClass : Syntax::kExact, text);
}

absl::StatusOr<Pattern> Pattern::Create(Syntax syntax, std::string_view text) {
  if (text.empty()) return Error(Reason::kInvalidPolicy, "a pattern cannot be empty");
  if (text.size() > kMaxBytes) {
    return Error(Reason::kLimitExceeded, absl::StrFormat("the pattern %s has %d bytes; the limit is %d",
                                                         Quote(text), text.size(), kMaxBytes));
  }
  Pattern pattern(syntax, text);
  if (syntax == Syntax::kGlob || syntax == Syntax::kSubstringOrGlob) pattern.glob_.emplace(text);
  if (syntax == Syntax::kRegex) {
    QUANTD_ASSIGN_OR_RETURN(pattern.regex_, Regex::Compile(text.substr(kRegexPrefix.size())));
  }
  return pattern;
}

std::optional<bool> Pattern::Matches(std::string_view name, ModuleKind kind) const {
  switch (syntax_) {
    case Syntax::kExact:
      return name == text_;
    case Syntax::kGlob:
      return glob_->Matches(name);
    case Syntax::kSubstring:
      return name.find(text_) != std::string_view::npos;
    case Syntax::kSubstringOrGlob:
      return name.find(text_) != std::string_view::npos || glob_->Matches(name);
    case Syntax::kRegex:
      return regex_->Matches(name);
    case Syntax::kClass:
      return kind == (text_ == "Linear" ? ModuleKind::kLinear : ModuleKind::kEmbedding);
    case Syntax::kOutputLayers:
      return kind == ModuleKind::kLinear && HasOutputLayerName(name);
    case Syntax::kRouters:
      return kind == ModuleKind::kLinear && HasRouterName(name);
  }
  __builtin_unreachable();
}

}  // namespace quantd
