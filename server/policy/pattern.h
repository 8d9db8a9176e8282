// The ways in which the dialects name layers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/policy/glob.h"
#include "server/policy/layer.h"
#include "server/policy/regex.h"

namespace quantd {

class Pattern {
 public:
  static constexpr size_t kMaxBytes = 4096;

  enum class Syntax : uint8_t {
    kExact,
    kGlob,
    kSubstring,
    kSubstringOrGlob,
    kRegex,
    kClass,  // "Linear" or "Embedding".
    kOutputLayers,
    kRouters,
  };

  // "re:" and an expression; otherwise a substring or a glob.
  static absl::StatusOr<Pattern> Exclusion(std::string_view text);
  // A key of a policy's table: a glob if it has * or ?, otherwise a name.
  static absl::StatusOr<Pattern> Key(std::string_view text);
  // Of compressed-tensors: "re:" and an expression, a class or a name.
  static absl::StatusOr<Pattern> Target(std::string_view text);
  static absl::StatusOr<Pattern> Create(Syntax syntax, std::string_view text);

  Syntax syntax() const { return syntax_; }
  const std::string& text() const { return text_; }

  // Nothing if an expression gave up.
  std::optional<bool> Matches(std::string_view name, ModuleKind kind) const;

 private:
  Pattern(Syntax syntax, std::string_view text) : syntax_(syntax), text_(text) {}

  Syntax syntax_;
  std::string text_;
  std::optional<Glob> glob_;
  std::optional<Regex> regex_;
};

}  // namespace quantd
