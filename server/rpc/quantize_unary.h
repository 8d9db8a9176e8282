#pragma once

#include "absl/status/status.h"
#include "quantd/v1/quantize.pb.h"
#include "server/rpc/call.h"

namespace quantd::rpc {

absl::Status Quantize(const Call& call, const v1::QuantizeRequest& request, v1::QuantizeResponse& response);

}  // namespace quantd::rpc
