#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quantd {

// A pattern of Python's fnmatch, which differs from POSIX's. Matching never backtracks over a star.
class Glob {
 public:
  explicit Glob(std::string_view pattern);

  bool Matches(std::string_view name) const;

 private:
  // Stands for one character.
  struct Set {
    std::vector<std::pair<char32_t, char32_t>> ranges;
    bool negated = false;
  };

  // What lies between two stars.
  struct Run {
    std::vector<Set> sets;
    std::string text;
    bool is_literal = true;  // Whether `text` says it all.

    // Both return where the match ends, or npos.
    size_t MatchAt(std::string_view name, size_t start) const;
    size_t Find(std::string_view name, size_t from) const;
  };

  static Set ParseSet(std::string_view members, bool negated);

  std::vector<Run> runs_;
};

}  // namespace quantd
