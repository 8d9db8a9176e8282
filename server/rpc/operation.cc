#include "server/rpc/operation.h"

#include <algorithm>
#include <numeric>

namespace quantd::rpc {
namespace {

// Large enough to hide the cost of a message and of a hand-over between threads; small enough to stay in
// cache.
constexpr int64_t kSlabBytes = int64_t{1} << 20;
// A stream's window still holds two of these.
constexpr int64_t kLargestSlabBytes = int64_t{4} << 20;

}  // namespace

int64_t Operation::RowsPerSlab(int64_t budget_bytes) const {
  if (needs_whole_tensor()) return input_.rows();
  const int64_t row_bytes = input_.ValueBytes(1);
  const int64_t affordable = std::min(kLargestSlabBytes, budget_bytes / 16) / row_bytes;
  const int64_t wanted = std::max(kSlabBytes / row_bytes, std::min(preferred_rows(), affordable));
  const int64_t multiple = std::lcm(row_multiple(), input_.row_multiple());
  return std::min(std::max<int64_t>(wanted / multiple, 1) * multiple, input_.rows());
}

std::string Operation::ExplainMemory() const {
  if (input_.row_multiple() == 1) return "one row of its blocks is too large";
  return "its slabs are too large; set slab_rows to fewer rows, in whole blocks, and send it in such slabs";
}

}  // namespace quantd::rpc
