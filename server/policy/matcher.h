// Finds the entry of a table that takes a name, and keeps count of what each entry has met.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/policy/fingerprint.h"
#include "server/policy/policy.h"

namespace quantd {

// Bounds the time that one request spends on patterns. It counts the thread's CPU time, so a busy machine
// refuses nothing more than an idle one.
class MatchBudget {
 public:
  // The limit for a model of this size: far above what sensible patterns take.
  static double SecondsFor(size_t layers);

  explicit MatchBudget(double seconds);

  // False once status() has failed.
  bool Matches(const Pattern& pattern, std::string_view name, ModuleKind kind);

  const absl::Status& status() const { return status_; }

 private:
  const double seconds_;
  const double start_;
  size_t unchecked_work_ = 0;
  absl::Status status_;
};

struct EntryUse {
  int64_t layers = 0;    // That it decided, of those that could be quantized.
  int first_match = -1;  // The index of the first such layer that it matched, whether or not it won.
  int other_match =
      -1;  // Likewise for a layer of another kind; looked for only while there is no first_match.
};

class Matcher {
 public:
  // `by_text` orders patterns as compressed-tensors does: expressions by their text, then classes.
  Matcher(const EntryTable& table, bool by_text, MatchBudget& budget);

  // The entry that equals the name, wherever it stands; or -1.
  int Exact(std::string_view name) const;
  // The other entries, in the order of trial.
  const std::vector<int>& patterns() const { return patterns_; }

  // The index of the winning entry, or -1.
  int First(std::string_view name, ModuleKind kind);

  // Records the entries that match, among those that have matched nothing yet. If First has seen this name,
  // pass its result as `winner`, which spares the entries that it tried.
  void Record(std::string_view name, ModuleKind kind, int layer, bool quantizable, std::optional<int> winner);

  // A name or an expression that matches too, with another treatment than the winner's; or -1.
  int Rival(std::string_view name, ModuleKind kind, int winner);

  std::vector<EntryUse>& uses() { return uses_; }

 private:
  bool Matches(int index, std::string_view name, const Fingerprint& print, ModuleKind kind);

  const EntryTable& table_;
  MatchBudget& budget_;
  std::vector<int> patterns_;
  std::vector<int> ranks_;      // For each entry, its position in patterns_; -1 for an exact name.
  std::vector<int> unmatched_;  // The patterns without a first_match.
  std::vector<EntryUse> uses_;
  std::vector<Fingerprint> required_;  // For each entry.
};

}  // namespace quantd
