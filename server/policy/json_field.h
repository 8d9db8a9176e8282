// Typed reading of a JSON document, with errors that give the place in the file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/policy/json.h"

namespace quantd {

// A value that may be absent; null counts as absent. The first fault goes into the root's status, and the
// read then gives an empty result. So a caller reads on, and looks at the status once.
class JsonField {
 public:
  using Words = std::span<const std::string_view>;

  // Both must outlive every field.
  JsonField(const JsonDocument& document, absl::Status& status);

  explicit operator bool() const { return value_ != nullptr && value_->kind != Json::Kind::kNull; }
  bool Is(Json::Kind kind) const { return value_ != nullptr && value_->kind == kind; }
  bool ok() const { return status_->ok(); }
  const std::string& key() const { return value_->key; }

  JsonField operator[](std::string_view key) const;

  // Refuses anything but an object with only these keys, or an absent value.
  void AllowKeys(std::initializer_list<std::string_view> keys) const { AllowKeys(Words(keys)); }
  void AllowKeys(Words keys) const;

  // These give nothing for an absent value.
  std::vector<JsonField> Items() const { return Children(Json::Kind::kList, "a list"); }
  std::vector<JsonField> Members() const { return Children(Json::Kind::kObject, "an object"); }
  bool Boolean(bool if_absent = false) const;

  // These refuse an absent value.
  std::string String() const;
  double Number() const;
  int64_t Integer() const;
  size_t Choice(std::string_view noun, Words choices) const;  // The index of the string among them.

  void Fail(std::string_view message) const { Fail(Error(document_->reason(), message)); }
  void Fail(const absl::Status& error) const;

 private:
  bool Expect(Json::Kind kind, std::string_view description) const;
  std::vector<JsonField> Children(Json::Kind kind, std::string_view description) const;
  JsonField Child(const Json* value, std::string path) const;
  std::string PathTo(std::string_view key) const;

  const JsonDocument* document_;
  absl::Status* status_;
  const Json* value_;
  size_t offset_;  // For an absent value, that of the object that lacks it.
  std::string path_;
};

}  // namespace quantd
