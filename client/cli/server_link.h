#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "client/cpp/client.h"

namespace quantd::client {

// Runs `work` against the server at `address` or, if that is empty, against a private one that lives just as
// long.
absl::Status WithServer(const std::string& address, const std::function<absl::Status(const Client&)>& work);

}  // namespace quantd::client
