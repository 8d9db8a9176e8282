#include "server/policy/checkpoint_plan.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

absl::StatusOr<std::vector<TensorPlan>> AssignRoles(std::span<const TensorSpec> tensors,
                                                    const ModelConfig& config,
                                                    std::span<const RoleOverride> overrides,
                                                    MatchBudget& budget, std::vector<Finding>& findings) {
  EntryTable table;
  for (size_t i = 0; i < overrides.size(); ++i) {
    if (table.Find(overrides[i].pattern) >= 0) continue;
    const absl::Status status =
        table.Set(Pattern::Exclusion(overrides[i].pattern), Author::kUser, static_cast<int>(i));
    if (!status.ok()) return WithContext("role override", status);
  }
  Matcher matcher(table, /*by_text=*/false, budget);
  Tally untransposed;
  std::vector<TensorPlan> plans;
  plans.reserve(tensors.size());
  for (const TensorSpec& tensor : tensors) {
    const TensorRole guess = ClassifyTensor(tensor, config.model_type);
    TensorPlan& plan = plans.emplace_back(TensorPlan{guess});
    if (!overrides.empty() && IsFloatingPoint(tensor.dtype) && tensor.shape.size() == 2) {
      if (const int entry = matcher.First(LayerName(tensor.name), KindOf(guess)); entry >= 0) {
        plan = {.role = overrides[table[entry].treatment].role, .role_is_given = true};
        ++matcher.uses()[entry].layers;
      }
    }
    if (guess == TensorRole::kConv1dTransposed && plan.role == TensorRole::kLinear)
      untransposed.Add(LayerName(tensor.name));
  }
  QUANTD_RETURN_IF_ERROR(budget.status());
  if (!untransposed.empty()) {
    findings.push_back(untransposed.Report(
        "TRANSPOSED_WEIGHTS_AS_STORED",
        "Conv1D weights are taken for Linear ones as they are stored, so their blocks run along the outputs",
        "if a runtime is to multiply by them, convert them to Linear layers first"));
  }
  for (size_t i = 0; i < table.entries().size(); ++i) {
    if (matcher.uses()[i].layers > 0) continue;
    findings.push_back({"RULE_MATCHES_NOTHING",
                        "the role override " + Quote(table[i].pattern.text()) + " takes no float matrix",
                        "compare it with the layers' names, or remove it"});
  }
  return plans;
}

std::vector<Layer> LayersOf(std::span<const TensorSpec> tensors, std::span<const TensorPlan> plans,
                            const ModelConfig& config) {
  std::vector<Layer> layers;
  layers.reserve(tensors.size() + 1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    layers.push_back({.name = LayerName(tensors[i].name),
                      .kind = KindOf(plans[i].role),
                      .shape = tensors[i].shape,
                      .dtype = tensors[i].dtype,
                      .kind_is_guessed = true,
                      .declared_linear = plans[i].role_is_given && plans[i].role == TensorRole::kLinear});
  }
  // Rules still meet a tied output layer that is not stored. transformers ties by default, and saves no
  // defaults.
  const auto has = [&](TensorRole role) {
    return std::ranges::find(plans, role, &TensorPlan::role) != plans.end();
  };
  if (config.tie_word_embeddings.value_or(!config.model_type.empty()) && has(TensorRole::kEmbedding) &&
      !has(TensorRole::kLmHead)) {
    layers.push_back({.name = "lm_head", .kind = ModuleKind::kLinear, .stored = false});
  }
  return layers;
}

void AssignLayouts(std::span<const TensorSpec> tensors, CheckpointPlan& plan) {
  std::map<std::tuple<int64_t, int64_t, DType, std::string_view>, int> known;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Treatment* treatment = plan.layers.resolution().TreatmentOf(i);
    if (treatment == nullptr || !treatment->usable()) continue;
    const TensorSpec& tensor = tensors[i];
    const auto [entry, is_new] =
        known.try_emplace({tensor.shape[0], tensor.shape[1], tensor.dtype, treatment->weights.preset}, -1);
    if (is_new) {
      // A failure is among the findings already.
      if (absl::StatusOr<Layout> layout = Layout::Create(*treatment->scheme, tensor.dtype, tensor.shape);
          layout.ok()) {
        entry->second = static_cast<int>(plan.layouts.size());
        plan.layouts.push_back(*std::move(layout));
      }
    }
    plan.tensors[i].layout = entry->second;
  }
}

void ReviewMemory(std::span<const TensorSpec> tensors, int64_t budget_bytes, CheckpointPlan& plan) {
  Tally too_large;
  int64_t most_bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (plan.tensors[i].layout < 0) continue;
    const Layout& layout = plan.layouts[plan.tensors[i].layout];
    const Layout least =
        layout.CanBeCut() ? layout.WithRows(std::min(layout.rows(), layout.row_multiple())) : layout;
    const int64_t bytes = least.input_bytes() + least.output_bytes();
    if (bytes > budget_bytes) too_large.Add(LayerName(tensors[i].name));
    most_bytes = std::max(most_bytes, bytes);
  }
  if (too_large.empty()) return;
  plan.findings.push_back(too_large.Report(
      "WEIGHT_TOO_LARGE",
      "one row of blocks, or for HQQ the whole weight, exceeds the server's memory budget of " +
          FormatBytes(budget_bytes),
      "use another scheme, or a budget above " + FormatBytes(most_bytes)));
  plan.findings.back().blocks = Reason::kExceedsMemoryBudget;
}

absl::Status RefuseBlockers(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    if (finding.blocks) return Error(*finding.blocks, finding.message + "; " + finding.remedy);
  }
  return absl::OkStatus();
}

absl::Status CheckNamesAreUnique(std::span<const TensorSpec> tensors, const CheckpointPlan& plan) {
  absl::flat_hash_map<absl::string_view, size_t> indices(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (indices.emplace(tensors[i].name, i).second) continue;
    return ForTensor(tensors[i].name,
                     Error(Reason::kDuplicateName, "the checkpoint has two tensors of this name"));
  }
  // Outputs are named after their tensor and one more piece, so only a tensor whose parent is one can
  // collide.
  for (const TensorSpec& tensor : tensors) {
    if (tensor.name.ends_with(".weight")) continue;
    const auto parent = indices.find(AbslView(Parent(tensor.name)));
    if (parent == indices.end() || plan.tensors[parent->second].layout < 0) continue;
    const std::string& owner = tensors[parent->second].name;
    for (const Part& part : plan.layouts[plan.tensors[parent->second].layout].parts()) {
      if (OutputName(owner, part) != tensor.name) continue;
      return ForTensor(owner, Error(Reason::kDuplicateName,
                                    "its output would take the name of the tensor " + Quote(tensor.name)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PlanTotals> SumUp(std::span<const TensorSpec> tensors, const CheckpointPlan& plan) {
  PlanTotals totals;
  double weights = 0;
  double stored_bits = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    QUANTD_ASSIGN_OR_RETURN(const int64_t bytes, TensorBytes(tensors[i].dtype, tensors[i].shape));
    totals.input_bytes += bytes;
    if (totals.input_bytes > kMaxTensorBytes) {
      return Error(Reason::kSizeOverflow,
                   "the checkpoint's size overflows; it can be at most " + FormatBytes(kMaxTensorBytes));
    }
    if (plan.tensors[i].layout < 0) {
      ++totals.copied_tensors;
      totals.output_bytes += bytes;
      continue;
    }
    const int64_t output_bytes = plan.layouts[plan.tensors[i].layout].output_bytes();
    ++totals.quantized_tensors;
    weights += static_cast<double>(tensors[i].shape[0] * tensors[i].shape[1]);
    totals.output_bytes += output_bytes;
    stored_bits += 8 * static_cast<double>(output_bytes);
  }
  if (weights > 0) totals.bits_per_weight = stored_bits / weights;
  return totals;
}

}  // namespace

std::string OutputName(const std::string& tensor, const Part& part) {
  std::string name;
  name.reserve(tensor.size() + 1 + part.name.size());
  name.append(tensor).append(".").append(part.name);
  return name;
}

absl::StatusOr<CheckpointPlan> PlanCheckpoint(std::span<const TensorSpec> tensors, const Selector& selector,
                                              const ModelConfig& config, const CheckpointOptions& options) {
  for (const TensorSpec& tensor : tensors) {
    QUANTD_RETURN_IF_ERROR(ForTensor(tensor.name, TensorBytes(tensor.dtype, tensor.shape).status()));
  }
  MatchBudget budget(MatchBudget::SecondsFor(tensors.size()));
  std::vector<Finding> findings;
  QUANTD_ASSIGN_OR_RETURN(std::vector<TensorPlan> roles,
                          AssignRoles(tensors, config, options.roles, budget, findings));
  QUANTD_ASSIGN_OR_RETURN(LayerPlan layers, LayerPlan::Create(LayersOf(tensors, roles, config), selector,
                                                              config, options, budget));

  CheckpointPlan plan{
      .layers = std::move(layers), .tensors = std::move(roles), .findings = std::move(findings)};
  AssignLayouts(tensors, plan);
  ReviewMemory(tensors, options.memory_budget_bytes, plan);
  if (!options.report_blockers) {
    QUANTD_RETURN_IF_ERROR(RefuseBlockers(plan.layers.findings()));
    QUANTD_RETURN_IF_ERROR(RefuseBlockers(plan.findings));
  }
  QUANTD_RETURN_IF_ERROR(CheckNamesAreUnique(tensors, plan));
  QUANTD_ASSIGN_OR_RETURN(plan.totals, SumUp(tensors, plan));
  return plan;
}

}  // namespace quantd
