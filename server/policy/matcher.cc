#include "server/policy/matcher.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "absl/strings/str_format.h"

namespace quantd {
namespace {

using Syntax = Pattern::Syntax;

// In bytes of patterns tried. Reading the clock costs as much as a few matches.
constexpr size_t kWorkBetweenChecks = 1 << 16;
constexpr size_t kRegexWork = 512;

double ThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

}  // namespace

double MatchBudget::SecondsFor(size_t layers) {
  return std::min(2 + 1e-4 * static_cast<double>(layers), 60.0);
}

MatchBudget::MatchBudget(double seconds) : seconds_(seconds), start_(ThreadSeconds()) {}

bool MatchBudget::Matches(const Pattern& pattern, std::string_view name, ModuleKind kind) {
  if (!status_.ok()) return false;
  const std::optional<bool> matches = pattern.Matches(name, kind);
  if (!matches) {
    status_ = Error(
        Reason::kLimitExceeded,
        absl::StrFormat("the expression %s exceeds the limit of %d steps on %s; avoid repeats inside repeats",
                        Quote(pattern.text()), Regex::kMaxSteps, Quote(name)));
    return false;
  }
  unchecked_work_ += pattern.text().size() + (pattern.syntax() == Syntax::kRegex ? kRegexWork : 0);
  if (unchecked_work_ >= kWorkBetweenChecks) {
    unchecked_work_ = 0;
    if (ThreadSeconds() - start_ > seconds_) {
      status_ =
          Error(Reason::kLimitExceeded,
                absl::StrFormat(
                    "matching exceeds the limit of %.3g s, at the pattern %s; use fewer or simpler patterns",
                    seconds_, Quote(pattern.text())));
    }
  }
  return *matches;
}

Matcher::Matcher(const EntryTable& table, bool by_text, MatchBudget& budget)
    : table_(table), budget_(budget), ranks_(table.entries().size(), -1), uses_(table.entries().size()) {
  for (int i = 0; i < std::ssize(table.entries()); ++i) {
    if (table[i].pattern.syntax() != Syntax::kExact) patterns_.push_back(i);
  }
  if (by_text) {
    std::ranges::sort(patterns_, {}, [&](int i) {
      return std::pair(table[i].pattern.syntax() == Syntax::kClass,
                       std::string_view(table[i].pattern.text()));
    });
  }
  for (int rank = 0; rank < std::ssize(patterns_); ++rank) ranks_[patterns_[rank]] = rank;
  unmatched_ = patterns_;
  for (const Entry& entry : table.entries()) required_.push_back(Fingerprint::RequiredBy(entry.pattern));
}

bool Matcher::Matches(int index, std::string_view name, const Fingerprint& print, ModuleKind kind) {
  return print.Covers(required_[index]) && budget_.Matches(table_[index].pattern, name, kind);
}

int Matcher::Exact(std::string_view name) const {
  const int index = table_.Find(name);
  if (index < 0) return -1;
  const Syntax syntax = table_[index].pattern.syntax();
  return syntax == Syntax::kExact || syntax == Syntax::kGlob ? index : -1;
}

int Matcher::First(std::string_view name, ModuleKind kind) {
  if (const int exact = Exact(name); exact >= 0) return exact;
  const Fingerprint print(name);
  for (const int index : patterns_) {
    if (Matches(index, name, print, kind)) return index;
  }
  return -1;
}

void Matcher::Record(std::string_view name, ModuleKind kind, int layer, bool quantizable,
                     std::optional<int> winner) {
  if (winner == -1) return;
  const auto record = [&](int index) {
    int& match = quantizable ? uses_[index].first_match : uses_[index].other_match;
    if (match < 0) match = layer;
  };
  const int exact = winner && ranks_[*winner] < 0 ? *winner : Exact(name);
  if (exact >= 0) record(exact);
  if (winner) record(*winner);
  const int last_tried = winner && exact < 0 ? ranks_[*winner] : -1;
  if (unmatched_.empty()) return;
  const Fingerprint print(name);
  std::erase_if(unmatched_, [&](int index) {
    const EntryUse& use = uses_[index];
    const bool open =
        use.first_match < 0 && (quantizable || use.other_match < 0) && ranks_[index] > last_tried;
    if (open && Matches(index, name, print, kind)) record(index);
    return use.first_match >= 0;
  });
}

int Matcher::Rival(std::string_view name, ModuleKind kind, int winner) {
  const Fingerprint print(name);
  for (size_t rank = ranks_[winner] + 1; rank < patterns_.size(); ++rank) {
    const Entry& entry = table_[patterns_[rank]];
    if (entry.pattern.syntax() == Syntax::kRegex && entry.treatment != table_[winner].treatment &&
        Matches(patterns_[rank], name, print, kind)) {
      return patterns_[rank];
    }
  }
  return -1;
}

}  // namespace quantd
