// The commands that only show what the server says.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/server_link.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/text.h"

namespace quantd::client {

absl::Status RunSchemes(const Arguments& arguments) {
  return WithServer(arguments.server, [](const Client& client) -> absl::Status {
    QUANTD_ASSIGN(const std::vector<v1::SchemeInfo> schemes, client.ListSchemes());
    int name_width = 0;
    int description_width = 0;
    for (const v1::SchemeInfo& scheme : schemes) {
      name_width = std::max(name_width, static_cast<int>(scheme.name().size()));
      description_width = std::max(description_width, static_cast<int>(scheme.description().size()));
    }
    PrintLine(absl::StrFormat("%-*s  %5s  %-*s  %s", name_width, "SCHEME", "BITS", description_width,
                              "STORES", "MATCHES"));
    for (const v1::SchemeInfo& scheme : schemes) {
      PrintLine(absl::StrFormat("%-*s  %5.2f  %-*s  %s", name_width, scheme.name(), scheme.bits_per_weight(),
                                description_width, scheme.description(), scheme.matches()));
    }
    return CheckStdout();
  });
}

absl::Status RunInfo(const Arguments& arguments) {
  return WithServer(arguments.server, [&](const Client& client) -> absl::Status {
    QUANTD_ASSIGN(const v1::GetServerInfoResponse info, client.GetServerInfo());
    PrintLine(absl::StrFormat("Server:    quantd %s, %s", info.version(),
                              arguments.server.empty() ? "private" : "at " + arguments.server));
    PrintLine("Backends:  " + absl::StrJoin(info.backends(), ", "));
    for (const v1::Device& device : info.devices()) {
      const std::string memory = device.memory_bytes() > 0 ? ", " + FormatBytes(device.memory_bytes()) : "";
      PrintLine(absl::StrFormat("Device:    %s: %s%s", device.id(), device.description(), memory));
    }
    PrintLine("Why:       " + info.device_choice());
    PrintLine(absl::StrFormat("Memory:    %s in use, of a budget of %s",
                              FormatBytes(info.memory_reserved_bytes()),
                              FormatBytes(info.memory_budget_bytes())));
    return CheckStdout();
  });
}

}  // namespace quantd::client
