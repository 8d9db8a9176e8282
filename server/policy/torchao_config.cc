#include "server/policy/torchao_config.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/policy/spelling.h"

namespace quantd {
namespace {

constexpr const char* kForms =
    "The forms are int8wo, int8dq, fp8wo, fp8dq-per_row, fp8dq-per_tensor, int4wo-G (G: 32, 64, 128 or 256) "
    "and "
    "gemlite-[P-]B-G (P: 8, 16 or 32; B: 4 with G 32 to 1024 or None, or 8 with None)";

struct Reading {
  std::string preset;
  ShapeRule shape_rule;
};

// As Python's int() reads it; large numbers saturate.
std::optional<int64_t> PythonInt(absl::string_view text) {
  text = absl::StripPrefix(absl::StripAsciiWhitespace(text), "+");
  int64_t value = 0;
  bool after_digit = false;
  for (const char c : text) {
    if (!absl::ascii_isdigit(c) && (c != '_' || !after_digit)) return std::nullopt;
    after_digit = c != '_';
    if (after_digit) value = std::min<int64_t>(value * 10 + (c - '0'), int64_t{1} << 40);
  }
  return after_digit ? std::optional(value) : std::nullopt;
}

bool IsOneOf(std::optional<int64_t> value, std::initializer_list<int64_t> allowed) {
  return value && std::ranges::find(allowed, *value) != allowed.end();
}

std::optional<Reading> ReadGemlite(const std::vector<absl::string_view>& fields) {
  const size_t count = fields.size();
  if (count < 2) return std::nullopt;
  const bool whole_row = fields.back() == "None";
  const std::optional<int64_t> group = PythonInt(fields.back());
  const std::optional<int64_t> bits = PythonInt(fields[count - 2]);
  const int64_t packing = count < 3 ? 32 : PythonInt(fields[count - 3]).value_or(32);
  const bool valid =
      whole_row ? IsOneOf(bits, {4, 8}) : bits == 4 && IsOneOf(group, {32, 64, 128, 256, 512, 1024});
  if (!valid || !IsOneOf(packing, {8, 16, 32})) return std::nullopt;
  return Reading{
      absl::StrFormat("gemlite-%d-%d-%s", packing, *bits, whole_row ? "None" : std::to_string(*group)),
      {.column_multiple = group.value_or(32), .either_multiple = 128}};
}

// The first substring that hits decides, in SGLang's order.
std::optional<Reading> ReadAsSglang(const std::string& text) {
  const std::vector<absl::string_view> fields = absl::StrSplit(text, '-');
  if (absl::StrContains(text, "int8wo")) return Reading{"int8wo"};
  if (absl::StrContains(text, "int8dq")) return Reading{"int8dq", {.least_columns = 17}};
  if (absl::StrContains(text, "int4wo")) {
    const std::optional<int64_t> group = PythonInt(fields.back());
    if (!IsOneOf(group, {32, 64, 128, 256})) return std::nullopt;
    return Reading{absl::StrFormat("int4wo-%d", *group), {.column_multiple = *group}};
  }
  if (absl::StrContains(text, "gemlite")) return ReadGemlite(fields);
  if (absl::StrContains(text, "fp8wo")) return Reading{"fp8wo"};
  if (absl::StrContains(text, "fp8dq") && (fields.back() == "per_row" || fields.back() == "per_tensor")) {
    return Reading{"fp8dq-" + std::string(fields.back()), {.column_multiple = 16, .row_multiple = 16}};
  }
  return std::nullopt;
}

bool IsDocumentedForm(const std::string& text, const std::string& preset) {
  return text == preset || (text.starts_with("gemlite-") && "gemlite-32-" + text.substr(8) == preset);
}

absl::Status Unreadable(const std::string& text) {
  constexpr auto kExamples = std::to_array<std::string_view>(
      {"int8wo", "int8dq", "fp8wo", "fp8dq-per_row", "fp8dq-per_tensor", "int4wo-128", "int4wo-32",
       "int4wo-64", "int4wo-256", "gemlite-4-64", "gemlite-4-128", "gemlite-4-None", "gemlite-8-None"});
  const std::string_view nearest = NearestSpelling(text, kExamples);
  return Error(Reason::kInvalidPolicy,
               absl::StrFormat("the torchao config %s is not valid, in SGLang either%s %s", Quote(text),
                               nearest.empty() ? "." : "; did you mean " + Quote(nearest) + "?", kForms));
}

}  // namespace

absl::StatusOr<Policy> ReadTorchaoConfig(const TorchaoConfig& config) {
  Policy policy{.dialect = Dialect::kTorchao};
  if (config.text.empty()) return policy;
  const std::optional<Reading> reading =
      config.text.size() <= Pattern::kMaxBytes ? ReadAsSglang(config.text) : std::nullopt;
  if (!reading) return Unreadable(config.text);
  if (!IsDocumentedForm(config.text, reading->preset)) {
    const std::string message =
        absl::StrFormat("SGLang reads the torchao config %s as %s, and ignores the rest", Quote(config.text),
                        reading->preset);
    if (!config.lenient) {
      return Error(Reason::kInvalidPolicy,
                   absl::StrFormat("%s; write that, or ask for the lenient reading. %s", message, kForms));
    }
    policy.findings.push_back(
        {"LENIENT_READING", message, "write " + reading->preset + ", if that is what you mean"});
  }

  QUANTD_ASSIGN_OR_RETURN(const Preset preset, FindPreset(reading->preset));
  Treatment treatment = TreatmentFor(preset);
  treatment.shape_rule = reading->shape_rule;
  std::string filter = config.filter.value_or("proj");
  if (reading->preset.starts_with("gemlite") && !filter.empty()) {
    policy.findings.push_back({"FILTER_IGNORED",
                               "gemlite ignores the filter " + Quote(filter) +
                                   " and takes every Linear, lm_head and routers included",
                               "exclude the layers to keep, such as lm_head"});
    filter.clear();
  }
  QUANTD_RETURN_IF_ERROR(policy.rules.Set(
      filter.empty() ? Pattern::Key("*") : Pattern::Create(Pattern::Syntax::kSubstring, filter),
      filter.empty() ? Author::kDefault : Author::kUser, policy.AddTreatment(std::move(treatment))));
  return policy;
}

}  // namespace quantd
