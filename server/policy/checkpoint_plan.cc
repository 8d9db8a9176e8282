#include "server/policy/checkpoint_plan.h"

#include <algorithm>
#include <unordered_set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "kernels/format/layout.h"

namespace quantd {
namespace {

std::string_view Explain(TensorRole role) {
  switch (role) {
    case TensorRole::kLinear:
      return "the scheme selects every Linear weight";
    case TensorRole::kLmHead:
      return "the output layer is kept";
    case TensorRole::kEmbedding:
      return "an embedding is not a Linear weight";
    case TensorRole::kRouter:
      return "routers are kept";
    case TensorRole::kFusedExperts:
      return "the layout of stacked experts is not known";
    case TensorRole::kConv1dTransposed:
      return "a Conv1D weight is stored transposed";
    case TensorRole::kOther:
      return "not a Linear weight";
  }
  __builtin_unreachable();
}

// Names the first Linear weight that does not suit the preset, with the presets of the same kind that suit
// all.
absl::Status ExplainUnsuitable(const TensorSpec& first, const absl::Status& cause,
                               const std::vector<const TensorSpec*>& linears, const Preset& preset) {
  const auto count_unsuited = [&](const Scheme& scheme) {
    return std::ranges::count_if(linears, [&](const TensorSpec* tensor) {
      return !Layout::Create(scheme, tensor->dtype, tensor->shape).ok();
    });
  };
  std::vector<std::string> alternatives;
  for (const Preset& other : AllPresets()) {
    const bool same_kind =
        TraitsOf(other.scheme.element).bits == TraitsOf(preset.scheme.element).bits &&
        (other.scheme.packing == Packing::kFused) == (preset.scheme.packing == Packing::kFused) &&
        !other.name.ends_with(".act");
    if (same_kind && count_unsuited(other.scheme) == 0) alternatives.emplace_back(other.name);
  }
  std::string advice;
  if (!alternatives.empty()) advice = "; these schemes suit them all: " + absl::StrJoin(alternatives, ", ");
  return WithMessage(cause, absl::StrFormat("%s (%s does not suit %d of the %d Linear weights%s)",
                                            ForTensor(first.name, cause).message(), preset.name,
                                            count_unsuited(preset.scheme), linears.size(), advice));
}

absl::Status CheckNamesAreUnique(std::span<const TensorSpec> tensors, std::span<const TensorPlan> plans) {
  std::unordered_set<std::string_view> names(2 * tensors.size());
  for (const TensorSpec& tensor : tensors) {
    if (names.insert(tensor.name).second) continue;
    return ForTensor(tensor.name,
                     Error(Reason::kDuplicateName, "the checkpoint has two tensors of this name"));
  }
  for (size_t i = 0; i < plans.size(); ++i) {
    for (const PlannedOutput& output : plans[i].outputs) {
      if (!names.contains(output.tensor.name)) continue;
      return ForTensor(tensors[i].name,
                       Error(Reason::kDuplicateName,
                             "its output would take the name of the tensor " + Quote(output.tensor.name)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PlanTotals> SumUp(std::span<const TensorSpec> tensors, std::span<const TensorPlan> plans) {
  PlanTotals totals;
  double weights = 0;
  double stored_bits = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    const absl::StatusOr<int64_t> bytes = TensorBytes(tensors[i].dtype, tensors[i].shape);
    if (!bytes.ok()) return ForTensor(tensors[i].name, bytes.status());
    totals.input_bytes += *bytes;
    if (totals.input_bytes > kMaxTensorBytes) {
      return Error(Reason::kSizeOverflow,
                   "the checkpoint's size overflows; it can be at most " + FormatBytes(kMaxTensorBytes));
    }
    if (plans[i].outputs.empty()) {
      ++totals.copied_tensors;
      totals.output_bytes += *bytes;
      continue;
    }
    ++totals.quantized_tensors;
    weights += static_cast<double>(tensors[i].shape[0] * tensors[i].shape[1]);
    totals.output_bytes += plans[i].output_bytes;
    stored_bits += 8 * static_cast<double>(plans[i].output_bytes);
  }
  if (weights > 0) totals.bits_per_weight = stored_bits / weights;
  return totals;
}

std::vector<Finding> Review(std::span<const TensorSpec> tensors, std::span<const TensorPlan> plans,
                            const ModelConfig& config) {
  std::vector<Finding> findings;
  const auto report = [&](std::string_view reason, std::string_view text, auto concerns) {
    std::vector<const std::string*> names;
    for (size_t i = 0; i < plans.size(); ++i) {
      if (concerns(tensors[i], plans[i].role)) names.push_back(&tensors[i].name);
    }
    if (names.empty()) return;
    const std::string others = names.size() > 1 ? absl::StrFormat(" and %d more", names.size() - 1) : "";
    findings.push_back({reason, absl::StrFormat("%s: %s%s", text, Quote(*names[0]), others), *names[0]});
  };
  report("STACKED_EXPERTS_SKIPPED", "stacked experts are copied, not quantized",
         [](const TensorSpec&, TensorRole role) { return role == TensorRole::kFusedExperts; });
  report("TRANSPOSED_WEIGHTS_SKIPPED", "Conv1D weights are stored transposed, and are copied, not quantized",
         [](const TensorSpec&, TensorRole role) { return role == TensorRole::kConv1dTransposed; });
  if (config.model_type.empty()) {
    report("MODEL_TYPE_UNKNOWN",
           "without the model's config.json these are taken for Linear weights, though GPT-2 stores them "
           "transposed",
           [](const TensorSpec& tensor, TensorRole role) {
             return role == TensorRole::kLinear && HasConv1dName(tensor.name);
           });
  }
  return findings;
}

}  // namespace

absl::StatusOr<CheckpointPlan> PlanCheckpoint(std::span<const TensorSpec> tensors, const ModelConfig& config,
                                              const Preset& preset) {
  CheckpointPlan plan;
  plan.tensors.reserve(tensors.size());
  std::vector<const TensorSpec*> linears;
  for (const TensorSpec& tensor : tensors) {
    const TensorRole role = ClassifyTensor(tensor, config.model_type);
    plan.tensors.push_back({.role = role, .explanation = Explain(role)});
    if (role == TensorRole::kLinear) linears.push_back(&tensor);
  }

  for (const TensorSpec* tensor : linears) {
    const absl::StatusOr<Layout> layout = Layout::Create(preset.scheme, tensor->dtype, tensor->shape);
    if (!layout.ok()) return ExplainUnsuitable(*tensor, layout.status(), linears, preset);
    TensorPlan& entry = plan.tensors[tensor - tensors.data()];
    entry.preset = preset.name;
    entry.output_bytes = layout->output_bytes();
    for (const Part& part : layout->parts()) {
      entry.outputs.push_back(
          {part.name, {absl::StrFormat("%s.%s", tensor->name, part.name), part.dtype, part.shape}});
    }
  }

  QUANTD_RETURN_IF_ERROR(CheckNamesAreUnique(tensors, plan.tensors));
  const absl::StatusOr<PlanTotals> totals = SumUp(tensors, plan.tensors);
  if (!totals.ok()) return totals.status();
  plan.totals = *totals;
  plan.findings = Review(tensors, plan.tensors, config);
  return plan;
}

}  // namespace quantd
