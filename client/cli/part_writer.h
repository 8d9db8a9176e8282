#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/file.h"
#include "client/cpp/stream.h"

namespace quantd::client {

// Writes the chunks of one part in few system calls. A large contiguous chunk goes straight to the file.
// Short runs gather in a buffer with a lane for each run, for as long as each chunk continues the last:
//
//   the part:    aabbcc....aabbcc....aabbcc....      chunks a, b and c, of three runs each
//   the buffer:  aabbcc aabbcc aabbcc                three writes instead of nine
class PartWriter {
 public:
  explicit PartWriter(int64_t buffer_bytes = int64_t{8} << 20) : buffer_bytes_(buffer_bytes) {}

  // Moves to a part of `bytes` at `offset` in `file`, and drops whatever was not flushed.
  void Start(const File& file, int64_t offset, int64_t bytes);

  absl::Status Write(const Chunk& chunk);
  absl::Status Flush();

 private:
  bool Continues(const Chunk& chunk) const;
  void OpenLanes(const Chunk& chunk);

  int64_t buffer_bytes_;
  std::vector<std::byte> buffer_;
  const File* file_ = nullptr;
  int64_t part_offset_ = 0;
  int64_t part_bytes_ = 0;

  // Lane i holds `filled_` bytes that belong at first_offset_ + i * stride_ in the part.
  int64_t lanes_ = 0;
  int64_t lane_bytes_ = 0;
  int64_t filled_ = 0;
  int64_t first_offset_ = 0;
  int64_t stride_ = 0;
};

}  // namespace quantd::client
