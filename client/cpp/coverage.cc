#include "client/cpp/coverage.h"

#include <iterator>

namespace quantd::client {

bool Coverage::Add(int64_t begin, int64_t end) {
  const auto none = ends_by_begin_.end();
  const auto after = ends_by_begin_.upper_bound(begin);
  auto before = after == ends_by_begin_.begin() ? none : std::prev(after);
  if ((before != none && before->second > begin) || (after != none && after->first < end)) return false;

  if (before != none && before->second == begin) {
    before->second = end;
  } else {
    before = ends_by_begin_.emplace_hint(after, begin, end);
  }
  if (after != none && after->first == end) {
    before->second = after->second;
    ends_by_begin_.erase(after);
  }
  bytes_ += end - begin;
  return true;
}

}  // namespace quantd::client
