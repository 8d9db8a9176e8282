// TorchEasyRec's export settings, and the two files that record them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/policy/embedding_plan.h"
#include "server/policy/finding.h"

namespace quantd {

struct ExportSettings {
  std::optional<TableType> table_type;  // Absent if tables are not quantized.
  bool input_tile = false;
  bool input_tile_embeddings = false;
  bool tensorrt = false;
  bool ahead_of_time = false;
  bool debug_tensorrt = false;
  std::string model_acc_json;
  std::vector<Finding> findings;

  bool cuda_export() const { return tensorrt || ahead_of_time; }
};

// From QUANT_EMB, INPUT_TILE, ENABLE_TRT, ENABLE_AOT and DEBUG_TRT. Other variables are ignored.
absl::StatusOr<ExportSettings> ReadExportSettings(const std::map<std::string, std::string>& variables);

absl::StatusOr<bool> IsTensorRtModel(std::string_view model_acc_json);

struct CheckpointMapping {
  std::vector<std::string> lines;  // Of emb_ckpt_mapping.txt, each with its newline.
  std::vector<Finding> findings;
};

absl::StatusOr<CheckpointMapping> MapUserTensors(std::span<const std::string> state_dict_keys);

}  // namespace quantd
