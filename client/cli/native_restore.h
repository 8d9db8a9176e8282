// From the native format back to the tensors that went into it.
#pragma once

#include "absl/status/statusor.h"
#include "client/cli/checkpoint.h"
#include "client/cli/staged_output.h"
#include "client/cli/tasks.h"
#include "client/cpp/client.h"

namespace quantd::client {

// Fails unless every shard is native, in a version that this program reads.
absl::Status CheckNative(const Checkpoint& checkpoint);

// As StageNativeFiles, the other way. It fails if a quantized tensor's parts are not those of its scheme.
absl::StatusOr<Tasks> StageRestoredFiles(const Checkpoint& checkpoint, const Client& client, bool keep_shards,
                                         StagedOutput& output);

}  // namespace quantd::client
