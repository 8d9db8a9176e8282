// Finds a state dict's embedding tables, and has the server plan their export.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/checkpoint.h"
#include "client/cli/embeddings_arguments.h"
#include "client/cpp/client.h"

namespace quantd::client {

// An export's metadata, which docs/embeddings.md defines.
inline constexpr const char* kEmbeddingsVersionKey = "quantd.embeddings.format_version";
inline constexpr const char* kEmbeddingsTablesKey = "quantd.embeddings.tables";
inline constexpr int kEmbeddingsVersion = 1;

struct SourceTensor {
  const File* file = nullptr;
  const StoredTensor* stored = nullptr;
};

struct ExportedTable {
  SourceTensor source;
  v1::TablePlan plan;
  v1::TensorSpec kept;                  // The rows of the source that are read.
  std::vector<v1::TensorSpec> outputs;  // The weight, and then any scale_shift, by their keys in the output.

  bool quantized() const { return plan.has_scheme(); }
};

// Points into the checkpoint.
struct EmbeddingsPlan {
  std::vector<ExportedTable> tables;
  std::vector<SourceTensor> others;  // These are copied.
  v1::EmbeddingExportSettings settings;
  v1::ScaleSearch search = v1::SCALE_SEARCH_UNSPECIFIED;
  std::string mapping;  // The text of emb_ckpt_mapping.txt, if the settings ask for that file.
  std::vector<v1::Finding> findings;
};

// The settings come from this process's environment.
absl::StatusOr<EmbeddingsPlan> PlanEmbeddings(const Client& client, const Checkpoint& checkpoint,
                                              const EmbeddingsArguments& flags);

// Such as "INT4"; empty for tables that are not quantized.
std::string TableTypeName(v1::TableType type);

}  // namespace quantd::client
