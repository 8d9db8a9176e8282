#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/checkpoint.h"
#include "client/cli/error_report.h"
#include "client/cli/staged_output.h"
#include "client/cli/tasks.h"
#include "client/cpp/client.h"

namespace quantd::client {

// Adds the small files to the output and their copying to the tasks, and prints what is left out.
absl::Status StageSideFiles(const SideFiles& side_files, StagedOutput& output, Tasks& tasks);

// One thread reads and sends, one receives and writes, and one copies. The first error stops all three. It
// shows its progress, and returns each layer's error if the tasks ask for statistics.
absl::StatusOr<std::vector<LayerError>> RunTasks(const Tasks& tasks, const Client& client);

}  // namespace quantd::client
