#include "client/cpp/address.h"

#include <sys/un.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

constexpr size_t kMaxSocketPathBytes = sizeof sockaddr_un::sun_path - 1;

bool IsHostAndPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  return colon != std::string::npos && colon > 0 && text.find_first_of("/, ") == std::string::npos &&
         absl::SimpleAtoi(text.substr(colon + 1), &port) && port > 0 && port <= 65535;
}

bool IsLoopback(const std::string& text) {
  constexpr std::array kPrefixes = {"localhost:", "127.", "[::1]:", "0.0.0.0:", "[::]:"};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* start) { return absl::StartsWithIgnoreCase(text, start); });
}

std::string PercentEncoded(absl::string_view path) {
  std::string encoded;
  for (const char c : path) {
    encoded +=
        absl::ascii_isalnum(c) ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<uint8_t>(c));
  }
  return encoded;
}

}  // namespace

absl::StatusOr<Address> ParseAddress(const std::string& text) {
  absl::string_view path = text;
  const bool is_socket = absl::ConsumePrefix(&path, "unix://") || absl::ConsumePrefix(&path, "unix:");
  if (is_socket ? path.empty() : !IsHostAndPort(text)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the address %s must be HOST:PORT or unix:PATH", Quote(text)));
  }
  if (!is_socket) return Address{.text = text, .grpc_target = "dns:///" + text, .is_local = IsLoopback(text)};
  if (path.size() > kMaxSocketPathBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the path in %s has %d bytes, but a socket's can have %d", Quote(text), path.size(),
                        kMaxSocketPathBytes));
  }
  return Address{text, "unix:" + PercentEncoded(path), std::string(path), true};
}

}  // namespace quantd::client
