// TorchEasyRec's quantized embedding tables, from names and shapes alone.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/policy/tensor_role.h"

namespace quantd {

// The numbers are those of quantd.v1.TableType.
enum class TableType : uint8_t { kFp32 = 1, kFp16, kInt8, kInt4, kInt2 };

// From "FP32", "FP16", "INT8", "INT4" or "INT2".
absl::StatusOr<TableType> ParseTableType(std::string_view name);

struct EmbeddingOptions {
  // Both by table name. Entries for tables that do not exist are ignored.
  std::map<std::string, std::string> table_dtypes;
  std::map<std::string, int64_t> rows_after_pruning;
  // For a table without a dtype: an error unless `has_default`; else `default_type`, or left alone if that is
  // absent.
  bool has_default = false;
  std::optional<TableType> default_type;
};

struct TablePlan {
  std::string table;
  int64_t rows = 0;               // The first so many are kept.
  std::optional<TableType> type;  // Absent if the table is left alone, as are the rest.
  std::string preset;
  int64_t weight_row_bytes = 0;
  int64_t scale_shift_row_bytes = 0;  // 0 for a float table.
};

// One plan for each tensor of a collection's state dict. It makes every check of the real run that needs no
// values.
absl::StatusOr<std::vector<TablePlan>> PlanTables(std::span<const TensorSpec> tensors,
                                                  const EmbeddingOptions& options);

}  // namespace quantd
