#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

struct pcre2_real_code_8;

namespace quantd {

// A regular expression that must match at the start of a name, as with Python's re.match.
class Regex {
 public:
  static constexpr int kMaxSteps = 200'000;

  static absl::StatusOr<Regex> Compile(std::string_view expression);

  // Nothing if deciding takes more than kMaxSteps.
  std::optional<bool> Matches(std::string_view name) const;

 private:
  explicit Regex(std::shared_ptr<pcre2_real_code_8> code) : code_(std::move(code)) {}

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace quantd
