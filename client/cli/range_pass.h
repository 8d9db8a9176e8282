// The first of two passes, for schemes whose scale depends on a whole tensor. With the range in its header, a
// tensor of any size streams through the server in little memory.
#pragma once

#include <map>
#include <span>
#include <stop_token>

#include "absl/status/statusor.h"
#include "client/cli/progress.h"
#include "client/cli/tasks.h"
#include "client/cpp/client.h"

namespace quantd::client {

using Ranges = std::map<const QuantizeTask*, v1::Range>;

// How many of the first tasks to measure together, at least one. A range can take 8 bytes for each column.
size_t TasksWhoseRangesFit(std::span<const QuantizeTask> tasks);

// Measures the tasks that need a range. It counts half of their bytes as progress.
absl::StatusOr<Ranges> MeasureRanges(std::span<const QuantizeTask> tasks, const Client& client,
                                     ProgressBar& progress, std::stop_token stop);

}  // namespace quantd::client
