// The tensors that quantizing a matrix yields, and where each row's share of them lies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/dtype.h"
#include "kernels/format/recipe.h"
#include "kernels/format/scheme.h"

namespace quantd {

// No tensor may be larger, so sums and small multiples of sizes cannot overflow.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 56;

// One stored tensor. It is `planes` arrays of records, and each record belongs to `rows_per_record` input
// rows. A row-major part has one plane; a transposed one has a plane for each of its leading indices.
struct Part {
  static constexpr int64_t kEveryRow = std::numeric_limits<int64_t>::max();

  std::string_view name;
  DType dtype = DType::kU8;
  std::vector<int64_t> shape;
  int64_t planes = 1;
  int64_t rows_per_record = 1;
  int64_t record_bytes = 0;
  int64_t plane_bytes = 0;

  int64_t bytes() const { return planes * plane_bytes; }

  // Whether every slab yields the whole of this part, as with a scale for the tensor.
  bool shared_by_all_rows() const { return rows_per_record == kEveryRow; }

  // Where, in each plane, the records from input row `row` on begin.
  int64_t OffsetOfRow(int64_t row) const { return row / rows_per_record * record_bytes; }
};

// What must be known of the whole tensor before any of it can be quantized.
enum class RangeNeed : uint8_t { kNone, kTensor, kColumns };

// A scheme applied to a matrix that suits it. Holding one proves that the dtype and shape were checked.
class Layout {
 public:
  // Indices into parts(). A fused row or a cast has only the first; tinygemm keeps zeros in the second. No
  // scheme has both zeros and a global scale.
  static constexpr size_t kData = 0;
  static constexpr size_t kScale = 1;
  static constexpr size_t kZero = 2;
  static constexpr size_t kGlobalScale = 2;
  static constexpr size_t kMaxParts = 3;

  // The scheme must be a preset's, or have passed CheckScheme.
  static absl::StatusOr<Layout> Create(const Scheme& scheme, DType dtype, std::span<const int64_t> shape);

  // The layout of a slab: some rows that start at a multiple of row_multiple(), taken as a matrix of their
  // own.
  Layout WithRows(int64_t rows) const { return {scheme_, recipe_.input, rows, columns_}; }

  // HQQ's stopping test couples all the rows.
  bool CanBeCut() const { return !IsHqq(recipe_.rule); }
  int64_t row_multiple() const;

  RangeNeed range_need() const;
  bool NeedsRange() const { return range_need() != RangeNeed::kNone; }

  const Scheme& scheme() const { return scheme_; }
  const Recipe& recipe() const { return recipe_; }
  std::span<const Part> parts() const { return parts_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  bool blocks_span_all_rows() const { return scheme_.block.rows == Block::kWhole; }
  int64_t block_rows() const { return blocks_span_all_rows() ? rows_ : scheme_.block.rows; }
  int64_t block_columns() const {
    return scheme_.block.columns == Block::kWhole ? columns_ : scheme_.block.columns;
  }
  int64_t blocks_per_row() const { return CeilDiv(columns_, block_columns()); }
  int64_t blocks() const { return CeilDiv(rows_, block_rows()) * blocks_per_row(); }
  int64_t code_row_bytes() const { return columns_ * recipe_.codes.bits / 8; }
  int64_t input_row_bytes() const { return columns_ * WorkingFloatBytes(recipe_.input); }
  int64_t input_bytes() const { return rows_ * input_row_bytes(); }
  int64_t output_bytes() const;

 private:
  Layout(const Scheme& scheme, DType dtype, int64_t rows, int64_t columns);

  void AddRowMajorPart(std::string_view name, DType dtype, int64_t rows_per_record, int64_t columns);
  void AddTransposedPart(std::string_view name, DType dtype, int64_t columns);
  void AddCodes();
  void AddScales();

  Scheme scheme_;
  Recipe recipe_;
  int64_t rows_;
  int64_t columns_;
  std::vector<Part> parts_;
};

// A matrix's width must be a multiple of this.
int64_t ColumnMultiple(const Scheme& scheme);

// The size of any tensor, or an error if a dimension is negative or the size exceeds kMaxTensorBytes.
absl::StatusOr<int64_t> TensorBytes(DType dtype, std::span<const int64_t> shape);

}  // namespace quantd
