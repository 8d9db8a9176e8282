// What to quantize and what to write, from names and shapes alone.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/layout.h"
#include "server/policy/layer_plan.h"
#include "server/policy/tensor_role.h"

namespace quantd {

// Corrects the guess at what some float matrices are. The pattern is an exclusion's, over layer names.
struct RoleOverride {
  std::string pattern;
  TensorRole role = TensorRole::kOther;
};

struct CheckpointOptions : PlanOptions {
  std::vector<RoleOverride> roles;  // The first that matches counts.
  bool report_blockers = false;     // Whether what would stop the export is a finding, and not an error.
  int64_t memory_budget_bytes = kMaxTensorBytes;  // For the schemes that take a tensor whole.
};

struct TensorPlan {
  TensorRole role = TensorRole::kOther;
  int layout = -1;  // An index into CheckpointPlan::layouts; -1 if the tensor is copied.
  bool role_is_given = false;
};

struct PlanTotals {
  int64_t quantized_tensors = 0;
  int64_t copied_tensors = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  double bits_per_weight = 0;
};

// The input's tensors must outlive it.
struct CheckpointPlan {
  LayerPlan layers;                 // Layer i is tensor i.
  std::vector<TensorPlan> tensors;  // In the order of the input.
  std::vector<Layout> layouts;      // Each different one once.
  std::vector<Finding> findings;    // Beside those of `layers`.
  PlanTotals totals;
};

// In a native checkpoint.
std::string OutputName(const std::string& tensor, const Part& part);

// Plans a native checkpoint. Fails if a selected tensor does not suit its scheme, or if two outputs would
// share a name.
absl::StatusOr<CheckpointPlan> PlanCheckpoint(std::span<const TensorSpec> tensors, const Selector& selector,
                                              const ModelConfig& config,
                                              const CheckpointOptions& options = {});

}  // namespace quantd
