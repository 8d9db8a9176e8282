#include "client/cli/embeddings_plan.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/cli/enum_words.h"
#include "client/cli/json.h"
#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

// The tensors under each prefix. The empty prefix is the whole file.
using Collections = std::map<std::string, std::vector<SourceTensor>>;

constexpr std::string_view kBags = ".embedding_bags.";
constexpr std::string_view kWeight = "weight";

// Protobuf would refuse other text too, but without saying which.
absl::Status CheckUtf8(const std::string& what, const std::string& text) {
  const auto accept = [](auto /*path*/, auto /*value*/) { return absl::OkStatus(); };
  if (VisitJson(JsonString(text), accept).ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("%s %s is not UTF-8", what, Quote(text)));
}

// No other variable leaves the machine.
absl::StatusOr<v1::EmbeddingExportEnvironment> ReadEnvironment(const EmbeddingsArguments& flags) {
  v1::EmbeddingExportEnvironment environment;
  auto& variables = *environment.mutable_variables();
  for (const char* name : {"QUANT_EMB", "INPUT_TILE", "ENABLE_TRT", "ENABLE_AOT", "DEBUG_TRT"}) {
    if (const char* value = std::getenv(name)) variables[name] = value;
  }
  if (!flags.dtype.empty()) variables["QUANT_EMB"] = flags.dtype;  // So that model_acc.json is true.
  for (const auto& [name, value] : variables) QUANTD_TRY(CheckUtf8(name, value));
  return environment;
}

// The prefix of the pooled collection that holds `key`, or nothing.
std::string PooledPrefix(const std::string& key) {
  const size_t at = ("." + key).rfind(kBags);
  return at == std::string::npos ? "" : key.substr(0, at + kBags.size() - 2);
}

// The longest of `prefixes` that is `key` or one of its parents, or nothing.
std::string GivenPrefix(std::string key, const std::set<std::string>& prefixes) {
  while (!prefixes.contains(key)) {
    const size_t dot = key.rfind('.');
    if (dot == std::string::npos) return "";
    key.resize(dot);
  }
  return key;
}

absl::StatusOr<Collections> FindCollections(const Checkpoint& checkpoint, const std::set<std::string>& given,
                                            std::vector<SourceTensor>& others) {
  Collections collections;
  std::vector<SourceTensor> all;
  for (const Shard& shard : checkpoint.shards) {
    for (const StoredTensor& tensor : shard.header.tensors) {
      const std::string& key = tensor.spec.name();
      const std::string prefix = given.empty() ? PooledPrefix(key) : GivenPrefix(key, given);
      all.push_back({&shard.file, &tensor});
      (prefix.empty() ? others : collections[prefix]).push_back(all.back());
    }
  }
  for (const std::string& prefix : given) {
    if (collections.contains(prefix)) continue;
    return FileError(checkpoint.path, "no tensor lies under --collection " + Quote(prefix));
  }
  const bool is_whole_model = !collections.empty() && !others.empty();
  if (is_whole_model || !given.empty()) return collections;
  others.clear();
  return Collections{{"", all}};
}

absl::Status ExplainRefusal(const absl::Status& error, const Checkpoint& checkpoint, bool is_whole_file) {
  const auto is_export = [](const Shard& shard) {
    return shard.header.metadata.contains(kEmbeddingsVersionKey);
  };
  const std::string reason = ReasonOf(error);
  if (reason == "SERVER_UNREACHABLE") return error;
  v1::Status details = DetailsOf(error);
  if (std::ranges::any_of(checkpoint.shards, is_export)) {
    *details.mutable_message() += "; this is an export already, so start from the original";
  } else if (is_whole_file && (reason == "DUPLICATE_NAME" || reason == "INVALID_SHAPE" ||
                               details.message().find("the key must") != std::string::npos)) {
    *details.mutable_message() +=
        "; if the file is not one collection of tables, name each with --collection";
  }
  return WithContext(checkpoint.path.string(), StatusFrom(details));
}

ExportedTable NameOutputs(const SourceTensor& source, const v1::TablePlan& plan, bool fused) {
  const std::string& key = source.stored->spec.name();
  ExportedTable table{.source = source, .plan = plan, .kept = source.stored->spec};
  table.kept.set_shape(0, plan.rows());
  table.outputs.push_back(table.quantized() ? plan.weight() : table.kept);
  table.outputs[0].set_name(key);
  if (plan.has_scale_shift() && fused) {
    table.outputs[0].set_shape(1, plan.weight().shape(1) + plan.scale_shift().shape(1));
  } else if (plan.has_scale_shift()) {
    table.outputs.push_back(plan.scale_shift());
    table.outputs[1].set_name(key.substr(0, key.size() - kWeight.size()) + plan.scale_shift().name());
  }
  return table;
}

// The output is laid out from the plan, so one that does not fit its tensor must not be followed.
bool Fits(const v1::TablePlan& plan, const v1::TensorSpec& tensor) {
  const auto is_matrix = [&](const v1::TensorSpec& part) {
    return part.shape_size() == 2 && part.shape(0) == plan.rows();
  };
  return tensor.name().ends_with(kWeight) && tensor.shape_size() == 2 && plan.rows() >= 0 &&
         plan.rows() <= tensor.shape(0) && (!plan.has_scheme() || is_matrix(plan.weight())) &&
         (!plan.has_scale_shift() || is_matrix(plan.scale_shift()));
}

absl::Status AddTables(const Client& client, v1::PlanEmbeddingsRequest request,
                       const std::vector<SourceTensor>& collection, bool fused, EmbeddingsPlan& plan) {
  for (const SourceTensor& tensor : collection) *request.add_tensors() = tensor.stored->spec;
  QUANTD_ASSIGN(const v1::PlanEmbeddingsResponse reply, client.PlanEmbeddings(std::move(request)));
  for (int i = 0; i < reply.tables_size(); ++i) {
    const v1::TensorSpec& tensor = collection[i].stored->spec;
    if (!Fits(reply.tables(i), tensor))
      return BadReply("the plan does not fit table " + Quote(tensor.name()));
    plan.tables.push_back(NameOutputs(collection[i], reply.tables(i), fused));
  }
  return absl::OkStatus();
}

absl::Status AddMapping(const Client& client, const Checkpoint& checkpoint, EmbeddingsPlan& plan) {
  v1::PlanEmbeddingsRequest request;
  for (const Shard& shard : checkpoint.shards) {
    for (const StoredTensor& tensor : shard.header.tensors) request.add_state_dict_keys(tensor.spec.name());
  }
  QUANTD_ASSIGN(const v1::PlanEmbeddingsResponse reply, client.PlanEmbeddings(std::move(request)));
  for (const std::string& line : reply.mapping_lines()) plan.mapping += line;
  plan.findings.insert(plan.findings.end(), reply.findings().begin(), reply.findings().end());
  return absl::OkStatus();
}

void WarnOfUnknownTables(const char* flag, const auto& values_by_table, EmbeddingsPlan& plan) {
  std::set<std::string_view> known;
  for (const ExportedTable& table : plan.tables) known.insert(table.plan.table());
  for (const auto& [name, value] : values_by_table) {
    if (known.contains(name)) continue;
    v1::Finding& finding = plan.findings.emplace_back();
    finding.set_reason("TABLE_NOT_FOUND");
    finding.set_message(absl::StrFormat("%s names the table %s, which is not there", flag, Quote(name)));
    finding.set_remedy("a table's name is the one piece of its key before \".weight\"");
  }
}

}  // namespace

absl::StatusOr<EmbeddingsPlan> PlanEmbeddings(const Client& client, const Checkpoint& checkpoint,
                                              const EmbeddingsArguments& flags) {
  v1::PlanEmbeddingsRequest options;
  QUANTD_ASSIGN(*options.mutable_environment(), ReadEnvironment(flags));
  for (const auto& [table, dtype] : flags.dtypes) {
    QUANTD_TRY(CheckUtf8("the table", table));
    (*options.mutable_table_dtypes())[table] = dtype;
  }
  for (const auto& [table, rows] : flags.kept_rows) {
    QUANTD_TRY(CheckUtf8("the table", table));
    (*options.mutable_rows_after_pruning())[table] = rows;
  }
  QUANTD_ASSIGN(const v1::PlanEmbeddingsResponse reply, client.PlanEmbeddings(options));
  EmbeddingsPlan plan{.settings = reply.settings(),
                      .search = flags.search,
                      .findings = {reply.findings().begin(), reply.findings().end()}};

  QUANTD_ASSIGN(const Collections collections, FindCollections(checkpoint, flags.collections, plan.others));
  for (const auto& [prefix, tensors] : collections) {
    const absl::Status status = AddTables(client, options, tensors, flags.fused, plan);
    if (!status.ok()) return ExplainRefusal(status, checkpoint, prefix.empty());
  }
  if (plan.settings.input_tile_embeddings()) QUANTD_TRY(AddMapping(client, checkpoint, plan));
  WarnOfUnknownTables("--dtype", flags.dtypes, plan);
  WarnOfUnknownTables("--keep-rows", flags.kept_rows, plan);
  return plan;
}

std::string TableTypeName(v1::TableType type) {
  if (type == v1::TABLE_TYPE_UNSPECIFIED) return "";
  return absl::AsciiStrToUpper(EnumWord(v1::TableType_descriptor(), type));
}

}  // namespace quantd::client
