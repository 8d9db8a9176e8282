#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "client/cli/safetensors.h"
#include "client/cli/staged_output.h"

namespace quantd::client {

// Starts the safetensors files of an output, and remembers which of them holds each tensor.
class ShardIndex {
 public:
  // Claims the file's space and writes its header. Returns where each tensor's data belongs.
  absl::StatusOr<std::vector<int64_t>> StartShard(const File& file,
                                                  std::span<const v1::TensorSpec* const> tensors,
                                                  const Metadata& metadata);

  // Adds the index, as Hugging Face's loaders read it.
  absl::Status Stage(const std::string& name, StagedOutput& output) const;

 private:
  absl::btree_map<std::string, const File*> files_by_tensor_;
  int64_t data_bytes_ = 0;
};

}  // namespace quantd::client
