#include "client/cli/server_link.h"

#include "client/cli/private_server.h"
#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"

namespace quantd::client {

absl::Status WithServer(const std::string& address, const std::function<absl::Status(const Client&)>& work) {
  const auto work_at = [&](const std::string& target) -> absl::Status {
    QUANTD_ASSIGN(const Client client, Client::Connect(target));
    return work(client);
  };
  if (!address.empty()) return work_at(address);

  QUANTD_ASSIGN(const auto server, PrivateServer::Start());
  absl::Status status = work_at(server->address());
  // Its death and its log explain more than the lost connection does.
  if (ReasonOf(status) == "SERVER_UNREACHABLE") QUANTD_TRY(server->CheckAlive());
  return status;
}

}  // namespace quantd::client
