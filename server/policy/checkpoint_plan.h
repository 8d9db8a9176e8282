// What to quantize and what to write, from names and shapes alone.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/presets.h"
#include "server/policy/model_config.h"
#include "server/policy/tensor_role.h"

namespace quantd {

struct PlannedOutput {
  std::string_view part;
  TensorSpec tensor;
};

struct TensorPlan {
  TensorRole role = TensorRole::kOther;
  std::string preset;  // Empty if the tensor is copied.
  std::vector<PlannedOutput> outputs;
  int64_t output_bytes = 0;  // Of `outputs`.
  std::string_view explanation;
};

struct Finding {
  std::string_view reason;
  std::string message;
  std::string tensor;
};

struct PlanTotals {
  int64_t quantized_tensors = 0;
  int64_t copied_tensors = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  double bits_per_weight = 0;
};

struct CheckpointPlan {
  std::vector<TensorPlan> tensors;  // In the order of the input.
  std::vector<Finding> findings;
  PlanTotals totals;
};

// Plans a native checkpoint with `preset` on every Linear weight but the output layer and routers. Fails if
// one of them does not suit the preset, or if two outputs would share a name.
absl::StatusOr<CheckpointPlan> PlanCheckpoint(std::span<const TensorSpec> tensors, const ModelConfig& config,
                                              const Preset& preset);

}  // namespace quantd
