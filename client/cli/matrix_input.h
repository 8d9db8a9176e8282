// Reading a planned matrix from a checkpoint, in the order in which its bytes travel.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/checkpoint.h"
#include "client/cpp/client.h"
#include "client/cpp/slabbed_parts.h"

namespace quantd::client {

struct FilePlace {
  const File* file = nullptr;
  int64_t offset = 0;
};

class MatrixInput {
 public:
  int64_t bytes() const { return bytes_; }
  int64_t slab_rows() const { return slab_rows_; }  // For the header; 0 for a plain matrix.
  const File& file() const { return *places_.front().file; }

  // Fills `out` with what travels from `offset` on. That must end within bytes().
  absl::Status Read(int64_t offset, std::span<std::byte> out) const;

 private:
  friend class MatrixFinder;

  // Each of the matrix's columns is a run of the file.
  struct Transposed {
    int64_t columns = 0;
    int64_t column_bytes = 0;
    int64_t stride_bytes = 0;
    int64_t value_bytes = 0;
  };

  absl::Status ReadColumns(const Transposed& form, int64_t offset, std::span<std::byte> out) const;

  std::vector<FilePlace> places_;  // One for each stored part.
  // At most one of these is set.
  std::optional<Transposed> transposed_;
  std::shared_ptr<const SlabbedParts> parts_;
  int64_t bytes_ = 0;
  int64_t slab_rows_ = 0;
};

// Asks the server once for each scheme, dtype and shape, of which a model has few.
class LayoutCache {
 public:
  explicit LayoutCache(const Client& client) : client_(client) {}

  absl::StatusOr<const v1::GetLayoutResponse*> Get(const v1::TensorSpec& tensor, const v1::Scheme& scheme);

 private:
  const Client& client_;
  std::map<std::string, v1::GetLayoutResponse> layouts_;
};

// Both arguments must outlive it, and the checkpoint its inputs too.
class MatrixFinder {
 public:
  MatrixFinder(const Checkpoint& checkpoint, LayoutCache& layouts);

  // `plan` is one of the matrices of the tensor of that name. Fails if it does not lie within its tensors.
  absl::StatusOr<MatrixInput> Find(const std::string& tensor, const v1::MatrixPlan& plan) const;

 private:
  struct Held {
    const File* file = nullptr;
    const StoredTensor* tensor = nullptr;
  };

  static absl::StatusOr<MatrixInput> FindValues(const Held& held, const v1::MatrixPlan& plan);
  absl::StatusOr<MatrixInput> FindParts(const v1::MatrixPlan& plan) const;

  std::unordered_map<std::string_view, Held> tensors_;
  LayoutCache& layouts_;
};

}  // namespace quantd::client
