// Reading JSON without building a tree, whose size a file could inflate many times over.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quantd::client {

struct JsonValue {
  // kCount is an integer from 0 to 2^63 - 1. An object or an array is announced before its contents.
  enum class Kind : uint8_t { kObject, kArray, kString, kCount, kNull, kOther };

  Kind kind = Kind::kOther;
  std::string_view text;
  int64_t count = 0;
};

// `path` has an entry for each enclosing object (the key) and each enclosing array (empty).
using JsonVisitor = std::function<absl::Status(std::span<const std::string> path, const JsonValue& value)>;

// Visits every value in order, up to the first error. Refuses duplicate keys and deep nesting.
absl::Status VisitJson(std::string_view text, const JsonVisitor& visitor);

// The text of a JSON file as editors save it (UTF-8 or UTF-16, with or without a byte order mark), in UTF-8.
absl::StatusOr<std::string> ReadJsonText(const std::filesystem::path& path, int64_t max_bytes);

// The text as a JSON string, quotes included. The native format's bytes depend on how these escape.
std::string JsonString(std::string_view text);
void AppendJsonString(std::string_view text, std::string& out);

// If `start` begins a Git LFS pointer or a web page, which failed downloads leave behind, says so.
absl::Status CheckNotPlaceholder(std::string_view start);

}  // namespace quantd::client
