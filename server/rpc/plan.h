#pragma once

#include "absl/status/status.h"
#include "quantd/v1/plan.pb.h"
#include "server/rpc/frame_stream.h"

namespace quantd::rpc {

absl::Status PlanCheckpoint(const v1::PlanCheckpointRequest& request, v1::PlanCheckpointResponse& response);

absl::Status PlanCheckpointStream(const FrameStream& stream);

}  // namespace quantd::rpc
