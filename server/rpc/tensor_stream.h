// The calls that stream tensors. They share one framing.
#pragma once

#include "absl/status/status.h"
#include "server/rpc/call.h"
#include "server/rpc/frame_stream.h"

namespace quantd::rpc {

absl::Status QuantizeStream(const Call& call, const FrameStream& stream);
absl::Status DequantizeStream(const Call& call, const FrameStream& stream);
absl::Status MeasureStream(const Call& call, const FrameStream& stream);

}  // namespace quantd::rpc
