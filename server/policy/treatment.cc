#include "server/policy/treatment.h"

#include "absl/strings/str_format.h"

namespace quantd {
namespace {

std::string_view PairedActivations(std::string_view weights) {
  if (weights == "int8dq") return "int8dq.act";
  if (weights == "fp8-block") return "fp8-block.act";
  if (weights == "ct-FP8_BLOCK") return "ct-FP8_BLOCK.act";
  if (weights.starts_with("ct-W8A8") || weights.starts_with("ct-W4A8")) return "ct-W8A8";
  const bool is_mx =
      (weights.starts_with("mxfp") && !weights.starts_with("mxfp4-g")) || weights.starts_with("ct-MXFP");
  const bool same = is_mx || weights.starts_with("fp8dq-") || weights == "nvfp4" || weights == "ct-NVFP4" ||
                    weights == "ct-FP8" || weights == "ct-FP8_DYNAMIC";
  return same ? weights : "";
}

}  // namespace

std::string ShapeRule::Objection(int64_t rows, int64_t columns) const {
  if (columns < least_columns) return absl::StrFormat("at least %d columns", least_columns);
  if (columns % column_multiple != 0) return absl::StrFormat("a multiple of %d columns", column_multiple);
  if (rows % row_multiple != 0) return absl::StrFormat("a multiple of %d rows", row_multiple);
  if (rows % either_multiple != 0 && columns % either_multiple != 0) {
    return absl::StrFormat("a multiple of %d rows or columns", either_multiple);
  }
  return "";
}

void Treatment::SetWeights(std::string_view preset) {
  const absl::StatusOr<Preset> found = FindPreset(preset);
  if (!found.ok()) {
    problem = absl::StrFormat("there is no preset %s", preset);
    return;
  }
  weights.preset = found->name;
  scheme = found->scheme;
}

Treatment TreatmentFor(const Preset& preset) {
  Treatment treatment{.label = preset.name, .scheme = preset.scheme};
  treatment.weights.preset = preset.name;
  treatment.weights.needs_scale = preset.scheme.rule == Rule::kGiven;
  treatment.activations.preset = PairedActivations(preset.name);
  return treatment;
}

}  // namespace quantd
