#include "server/policy/embedding_plan.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "kernels/format/layout.h"
#include "kernels/format/presets.h"
#include "server/policy/spelling.h"

namespace quantd {
namespace {

constexpr auto kTypeNames = std::to_array<std::string_view>({"FP32", "FP16", "INT8", "INT4", "INT2"});
constexpr int64_t kScaleShiftBytes = 4;

absl::StatusOr<TablePlan> PlanTable(const TensorSpec& tensor, const EmbeddingOptions& options) {
  TablePlan plan{.table = std::string(LastPiece(Parent(tensor.name)))};
  if (LastPiece(tensor.name) != "weight" || plan.table.empty()) {
    return Error(Reason::kInvalidTable, "the key must end in a table's name and \".weight\"");
  }
  plan.type = options.default_type;
  if (const auto dtype = options.table_dtypes.find(plan.table); dtype != options.table_dtypes.end()) {
    QUANTD_ASSIGN_OR_RETURN(plan.type, ParseTableType(dtype->second));
  } else if (!options.has_default) {
    return Error(Reason::kInvalidTable,
                 "the table " + Quote(plan.table) + " has no dtype; give it FP32, FP16, INT8, INT4 or INT2");
  }

  QUANTD_RETURN_IF_ERROR(TensorBytes(tensor.dtype, tensor.shape).status());
  if (tensor.shape.size() != 2) {
    return Error(Reason::kInvalidShape, absl::StrFormat("its shape is %s, but a table is [rows, columns]",
                                                        FormatShape(tensor.shape)));
  }
  const auto pruned = options.rows_after_pruning.find(plan.table);
  plan.rows = pruned == options.rows_after_pruning.end() ? tensor.shape[0] : pruned->second;
  if (plan.rows < 0 || plan.rows > tensor.shape[0]) {
    return Error(
        Reason::kInvalidTable,
        absl::StrFormat("it is to keep %d rows, but that must be from 0 to %d", plan.rows, tensor.shape[0]));
  }
  if (!plan.type) return plan;

  plan.preset = "emb-" + absl::AsciiStrToLower(AbslView(kTypeNames[static_cast<size_t>(*plan.type) - 1]));
  QUANTD_ASSIGN_OR_RETURN(const Preset preset, FindPreset(plan.preset));
  QUANTD_ASSIGN_OR_RETURN(const Layout layout, Layout::Create(preset.scheme, tensor.dtype, tensor.shape));
  if (preset.scheme.packing == Packing::kFused) plan.scale_shift_row_bytes = kScaleShiftBytes;
  plan.weight_row_bytes = layout.parts()[Layout::kData].record_bytes - plan.scale_shift_row_bytes;
  return plan;
}

}  // namespace

absl::StatusOr<TableType> ParseTableType(std::string_view name) {
  const auto found = std::ranges::find(kTypeNames, name);
  if (found == kTypeNames.end())
    return Error(Reason::kInvalidTable, UnknownWord("table dtype", name, kTypeNames));
  return static_cast<TableType>(1 + (found - kTypeNames.begin()));
}

absl::StatusOr<std::vector<TablePlan>> PlanTables(std::span<const TensorSpec> tensors,
                                                  const EmbeddingOptions& options) {
  std::vector<TablePlan> plans;
  std::unordered_map<std::string, const TensorSpec*> owners;
  for (const TensorSpec& tensor : tensors) {
    absl::StatusOr<TablePlan> plan = PlanTable(tensor, options);
    if (!plan.ok()) return ForTensor(tensor.name, plan.status());
    if (const auto [owner, is_new] = owners.emplace(plan->table, &tensor); !is_new) {
      return ForTensor(tensor.name, Error(Reason::kDuplicateName,
                                          absl::StrFormat("%s is the table %s too",
                                                          Quote(owner->second->name), Quote(plan->table))));
    }
    plans.push_back(*std::move(plan));
  }
  return plans;
}

}  // namespace quantd
