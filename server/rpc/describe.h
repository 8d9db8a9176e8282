// The calls that say what this server is.
#pragma once

#include "quantd/v1/scheme.pb.h"
#include "quantd/v1/server_info.pb.h"
#include "server/rpc/call.h"

namespace quantd::rpc {

v1::ListSchemesResponse ListSchemes();
v1::GetServerInfoResponse GetServerInfo(const Resources& server);

}  // namespace quantd::rpc
