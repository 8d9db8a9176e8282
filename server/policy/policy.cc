#include "server/policy/policy.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace quantd {
namespace {

constexpr size_t kMaxFusedGroups = 100;
constexpr size_t kMaxFusedMembers = 16;

}  // namespace

absl::Status EntryTable::Set(absl::StatusOr<Pattern> pattern, Author author, int treatment) {
  if (!pattern.ok()) return pattern.status();
  if (const int index = Find(pattern->text());
      index >= 0 && entries_[index].pattern.syntax() == pattern->syntax()) {
    entries_[index].author = author;
    entries_[index].treatment = treatment;
    return absl::OkStatus();
  }
  if (pattern->syntax() != Pattern::Syntax::kExact) ++patterns_;
  if (entries_.size() == kMaxEntries || patterns_ > kMaxPatterns) {
    return Error(
        Reason::kLimitExceeded,
        absl::StrFormat(
            "rules and exclusions are each limited to %d, of which %d may be patterns and not exact names",
            kMaxEntries, kMaxPatterns));
  }
  indices_.emplace(pattern->text(), entries_.size());
  entries_.push_back({*std::move(pattern), author, treatment});
  return absl::OkStatus();
}

int EntryTable::Find(std::string_view text) const {
  const auto found = indices_.find(text);
  return found == indices_.end() ? -1 : found->second;
}

int Policy::AddTreatment(Treatment treatment) {
  treatments.push_back(std::move(treatment));
  return static_cast<int>(treatments.size()) - 1;
}

absl::Status Policy::AddFusedGroup(FusedGroup group) {
  if (fused_groups.size() == kMaxFusedGroups || group.size() > kMaxFusedMembers) {
    return Error(Reason::kLimitExceeded, absl::StrFormat("the limit is %d fused groups of %d layers each",
                                                         kMaxFusedGroups, kMaxFusedMembers));
  }
  const auto is_piece = [](const std::string& name) { return !name.empty() && LastPiece(name) == name; };
  if (group.size() < 2 || !std::ranges::all_of(group, is_piece)) {
    return Error(Reason::kInvalidPolicy,
                 "a fused group needs the last pieces of two or more siblings' names, without dots, such as "
                 "to_q, to_k, to_v");
  }
  fused_groups.push_back(std::move(group));
  return absl::OkStatus();
}

}  // namespace quantd
