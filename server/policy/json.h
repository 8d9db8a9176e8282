// JSON as people save it, with each value's place in the file. Libraries keep no places and refuse trailing
// commas.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/errors.h"

namespace quantd {

struct Json {
  enum class Kind : uint8_t { kNull, kBoolean, kNumber, kString, kList, kObject };

  Kind kind = Kind::kNull;
  uint32_t offset = 0;  // Of its key, if it has one.
  double number = 0;    // A boolean is 0 or 1.
  std::string text;     // A string's contents, or a scalar as it was written.
  std::string key;      // If it is a member of an object.
  std::vector<Json> items;
};

class JsonDocument {
 public:
  static constexpr int kMaxDepth = 64;
  static constexpr int kMaxValues = 1'000'000;

  struct Options {
    Reason reason = Reason::kInvalidPolicy;  // Of every error but those for limits.
    int64_t max_bytes = int64_t{8} << 20;
    bool repeated_keys = false;  // Whether they are allowed, as Python allows them: the last one counts.
  };

  // Takes UTF-8 and UTF-16, comments, trailing commas, and the NaN and Infinity that Python writes.
  static absl::StatusOr<JsonDocument> Parse(std::string_view bytes, const Options& options);

  const Json& root() const { return root_; }
  Reason reason() const { return reason_; }

  // Such as "line 3, column 7".
  std::string Place(size_t offset) const;

 private:
  std::string text_;
  Json root_;
  Reason reason_ = Reason::kInvalidPolicy;
};

}  // namespace quantd
