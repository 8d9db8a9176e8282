#include "server/policy/json_field.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "server/policy/spelling.h"

namespace quantd {
namespace {

using Kind = Json::Kind;

std::string Describe(const Json& value) {
  if (value.kind == Kind::kList) return "a list";
  if (value.kind == Kind::kObject) return "an object";
  return value.kind == Kind::kString ? "the string " + Quote(value.text) : value.text.substr(0, 40);
}

}  // namespace

JsonField::JsonField(const JsonDocument& document, absl::Status& status)
    : document_(&document), status_(&status), value_(&document.root()), offset_(value_->offset) {}

JsonField JsonField::Child(const Json* value, std::string path) const {
  JsonField child(*document_, *status_);
  child.value_ = value;
  child.offset_ = value == nullptr ? offset_ : value->offset;
  child.path_ = std::move(path);
  return child;
}

std::string JsonField::PathTo(std::string_view key) const {
  const bool plain = !key.empty() && key.size() <= 64 &&
                     std::ranges::all_of(key, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return absl::StrFormat("%s%s%s", path_, path_.empty() ? "" : ".", plain ? std::string(key) : Quote(key));
}

JsonField JsonField::operator[](std::string_view key) const {
  const Json* found = nullptr;
  if (*this && Expect(Kind::kObject, "an object")) {
    for (const Json& member : value_->items) {
      if (member.key == key) found = &member;
    }
  }
  return Child(found, PathTo(key));
}

void JsonField::AllowKeys(Words keys) const {
  for (const JsonField& member : Members()) {
    if (ok() && std::ranges::find(keys, member.key()) == keys.end())
      member.Fail(UnknownWord("key", member.key(), keys));
  }
}

std::vector<JsonField> JsonField::Children(Kind kind, std::string_view description) const {
  std::vector<JsonField> children;
  if (!*this || !Expect(kind, description)) return children;
  children.reserve(value_->items.size());
  for (const Json& item : value_->items) {
    children.push_back(Child(
        &item, kind == Kind::kObject ? PathTo(item.key) : absl::StrFormat("%s[%d]", path_, children.size())));
  }
  return children;
}

bool JsonField::Boolean(bool if_absent) const {
  return *this && Expect(Kind::kBoolean, "true or false") ? value_->number != 0 : if_absent;
}

std::string JsonField::String() const { return Expect(Kind::kString, "a string") ? value_->text : ""; }

double JsonField::Number() const { return Expect(Kind::kNumber, "a number") ? value_->number : 0; }

int64_t JsonField::Integer() const {
  if (!Expect(Kind::kNumber, "a whole number")) return 0;
  if (std::abs(value_->number) <= 0x1p31 && std::trunc(value_->number) == value_->number) {
    return static_cast<int64_t>(value_->number);
  }
  Fail("it must be a whole number of at most 2^31, not " + Describe(*value_));
  return 0;
}

size_t JsonField::Choice(std::string_view noun, Words choices) const {
  const std::string word = String();
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return found - choices.begin();
  if (ok()) Fail(UnknownWord(noun, word, choices));
  return 0;
}

bool JsonField::Expect(Kind kind, std::string_view description) const {
  if (Is(kind)) return true;
  if (!ok()) return false;
  Fail(value_ == nullptr ? absl::StrFormat("it is missing, and must be %s", description)
                         : absl::StrFormat("it must be %s, not %s", description, Describe(*value_)));
  return false;
}

void JsonField::Fail(const absl::Status& error) const {
  if (!ok() || error.ok()) return;
  *status_ = WithContext(document_->Place(offset_) + (path_.empty() ? "" : ", at " + path_), error);
}

}  // namespace quantd
