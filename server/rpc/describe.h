// The calls that say what this server is and what its schemes store.
#pragma once

#include "quantd/v1/scheme.pb.h"
#include "quantd/v1/server_info.pb.h"
#include "server/rpc/call.h"

namespace quantd::rpc {

v1::ListSchemesResponse ListSchemes();
absl::Status GetLayout(const v1::GetLayoutRequest& request, v1::GetLayoutResponse& response);
v1::GetServerInfoResponse GetServerInfo(const Resources& server);

}  // namespace quantd::rpc
