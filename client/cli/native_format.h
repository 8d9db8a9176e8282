// quantd's own checkpoint format, which docs/quantctl.md defines. It can never change incompatibly.
#pragma once

#include "absl/status/statusor.h"
#include "client/cli/checkpoint.h"
#include "client/cli/staged_output.h"
#include "client/cli/tasks.h"
#include "quantd/v1/plan.pb.h"

namespace quantd::client {

inline constexpr const char* kNativeVersionKey = "quantd.format_version";
inline constexpr const char* kNativeVersion = "1";
inline constexpr const char* kNativeTensorsKey = "quantd.tensors";

// Quantizing a quantized checkpoint again would quantize its scales.
absl::Status CheckNotNative(const Checkpoint& checkpoint);

// Adds the safetensors files to `output` (one, or with `keep_shards` the input's shards and index), writes
// their headers and returns the tasks that fill them. `plan` has an entry for each tensor, in order.
absl::StatusOr<Tasks> StageNativeFiles(const Checkpoint& checkpoint, const v1::PlanCheckpointResponse& plan,
                                       bool keep_shards, StagedOutput& output);

}  // namespace quantd::client
