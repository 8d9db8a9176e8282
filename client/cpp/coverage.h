#pragma once

#include <cstdint>
#include <map>

namespace quantd::client {

// Which bytes of a part have arrived. Neighbouring ranges merge, so a part that arrives in order takes one
// entry, and a transposed one takes an entry for each plane.
class Coverage {
 public:
  // False if the range, which must not be empty, overlaps an earlier one.
  bool Add(int64_t begin, int64_t end);

  int64_t bytes() const { return bytes_; }
  int64_t ranges() const { return static_cast<int64_t>(ends_by_begin_.size()); }

 private:
  std::map<int64_t, int64_t> ends_by_begin_;
  int64_t bytes_ = 0;
};

}  // namespace quantd::client
