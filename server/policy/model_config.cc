#include "server/policy/model_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

using nlohmann::json;

constexpr int64_t kMaxConfigBytes = int64_t{3} << 20;

// Python writes Infinity and NaN, which JSON lacks, and published configs hold them. Each becomes a 0 of the
// same length, so that positions in errors stay true.
std::string WithoutPythonConstants(std::string_view original) {
  std::string text(original);
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) {
      if (text[i] == '\\') ++i;
      continue;
    }
    for (const std::string_view constant : {"Infinity", "NaN"}) {
      if (original.substr(i).starts_with(constant))
        text.replace(i, constant.size(), constant.size(), ' ')[i] = '0';
    }
  }
  return text;
}

absl::Status Invalid(const std::string& problem) {
  return Error(Reason::kInvalidModelConfig, "the model's config.json " + problem);
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Parse(std::string_view text) {
  if (text.empty()) return ModelConfig{};
  if (std::ssize(text) > kMaxConfigBytes) {
    return Error(Reason::kLimitExceeded,
                 absl::StrFormat("the model's config.json has %d bytes; the limit is %s", text.size(),
                                 FormatBytes(kMaxConfigBytes)));
  }
  json config;
  try {
    config = json::parse(WithoutPythonConstants(text), nullptr, /*allow_exceptions=*/true,
                         /*ignore_comments=*/true);
  } catch (const json::parse_error& error) {
    const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
    return Invalid(absl::StrFormat("is not valid JSON in UTF-8: the first error is on line %d", line));
  } catch (const json::out_of_range&) {
    return Invalid("holds a number that is too large");
  }
  if (!config.is_object())
    return Invalid(absl::StrFormat("must hold an object, not a JSON %s", config.type_name()));
  const json& model_type = config["model_type"];
  if (model_type.is_null()) return ModelConfig{};
  if (!model_type.is_string()) return Invalid("has a model_type that is not a string");
  return ModelConfig{model_type.get<std::string>()};
}

}  // namespace quantd
