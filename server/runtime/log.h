// The server's log, on stderr. Pass callers' text through Quote first.
#pragma once

#include <cstdint>
#include <string_view>

namespace quantd {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarn, kError };

// Also takes over gRPC's and protobuf's own logging, which then shows only at kDebug.
void StartLogging(LogLevel least);

void Log(LogLevel level, std::string_view message);

}  // namespace quantd
