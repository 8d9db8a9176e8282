#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "client/cli/progress.h"
#include "client/cli/tasks.h"
#include "client/cpp/client.h"

namespace quantd::client {

// The bytes that the tasks read, which is what RunTasks counts as progress.
int64_t InputBytes(const Tasks& tasks);

// One thread reads and sends, one receives and writes, and one copies. The first error stops all three.
absl::Status RunTasks(const Tasks& tasks, const Client& client, ProgressBar& progress);

}  // namespace quantd::client
