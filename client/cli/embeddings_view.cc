#include "client/cli/embeddings_view.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "client/cli/console.h"
#include "client/cli/enum_words.h"
#include "client/cli/json_object.h"
#include "client/cli/plan_view.h"
#include "client/cli/planning.h"
#include "client/cpp/tensor_spec.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

struct Sizes {
  int64_t input = 0;
  int64_t output = 0;
};

int64_t OutputBytes(const ExportedTable& table) {
  int64_t bytes = 0;
  for (const v1::TensorSpec& output : table.outputs) bytes += DataBytes(output).value_or(0);
  return bytes;
}

Sizes TotalSizes(const EmbeddingsPlan& plan) {
  Sizes sizes;
  for (const SourceTensor& other : plan.others) sizes.input += other.stored->bytes;
  sizes.output = sizes.input;
  for (const ExportedTable& table : plan.tables) {
    sizes.input += table.source.stored->bytes;
    sizes.output += OutputBytes(table);
  }
  return sizes;
}

std::string DescribeSettings(const v1::EmbeddingExportSettings& settings) {
  const std::string dtype = TableTypeName(settings.table_type());
  std::string text = dtype.empty() ? "not quantized by default" : dtype + " by default";
  if (settings.input_tile_embeddings()) {
    text += ", user features and embeddings tiled";
  } else if (settings.input_tile()) {
    text += ", user features tiled";
  }
  if (settings.cuda_export()) text += settings.tensorrt() ? ", for TensorRT" : ", compiled ahead of time";
  return text;
}

std::string SpecJson(const v1::TensorSpec& spec) {
  return JsonObject()
      .Text("name", spec.name())
      .Text("dtype", DataTypeName(spec.dtype()))
      .Numbers("shape", spec.shape())
      .Close();
}

std::string TableJson(const ExportedTable& table) {
  return JsonObject()
      .Text("table", table.plan.table())
      .Text("dtype", TableTypeName(table.plan.type()))
      .Count("rows", table.plan.rows())
      .Raw("source", SpecJson(table.source.stored->spec))
      .Raw("weight", SpecJson(table.outputs[0]))
      .Raw("scale_shift", table.outputs.size() == 2 ? SpecJson(table.outputs[1]) : "null")
      .Close();
}

std::string SettingsJson(const v1::EmbeddingExportSettings& settings) {
  return JsonObject()
      .Text("dtype", TableTypeName(settings.table_type()))
      .Flag("input_tile", settings.input_tile())
      .Flag("input_tile_embeddings", settings.input_tile_embeddings())
      .Flag("tensorrt", settings.tensorrt())
      .Flag("ahead_of_time", settings.ahead_of_time())
      .Flag("cuda_export", settings.cuda_export())
      .Flag("debug_tensorrt", settings.debug_tensorrt())
      .Close();
}

}  // namespace

void PrintEmbeddingsTable(const EmbeddingsPlan& plan) {
  const auto print = [](const auto&... cells) {
    PrintLine(absl::StrFormat("%-5s  %-22s  %11s  %-17s  %-15s  %10s  %s", cells...));
  };
  print("DTYPE", "SOURCE", "ROWS KEPT", "WEIGHT", "SCALE_SHIFT", "SIZE", "TABLE");
  for (const ExportedTable& table : plan.tables) {
    print(table.quantized() ? TableTypeName(table.plan.type()) : "-", DescribeType(table.source.stored->spec),
          std::to_string(table.plan.rows()), absl::StrJoin(table.outputs[0].shape(), "x"),
          table.outputs.size() == 2 ? absl::StrJoin(table.outputs[1].shape(), "x") : "-",
          FormatBytes(OutputBytes(table)), table.kept.name());
  }
  const Sizes sizes = TotalSizes(plan);
  PrintLine("");
  PrintLine(absl::StrFormat("Tables:  %d, %s; %d other tensor%s copied", plan.tables.size(),
                            DescribeSettings(plan.settings), plan.others.size(),
                            plan.others.size() == 1 ? "" : "s"));
  PrintSearch(plan.search);
  PrintLine(absl::StrFormat(
      "Size:    %s -> %s (%.0f%%)", FormatBytes(sizes.input), FormatBytes(sizes.output),
      100 * static_cast<double>(sizes.output) / std::max(static_cast<double>(sizes.input), 1.0)));
  for (const v1::Finding& finding : plan.findings) PrintWarning(DescribeFinding(finding));
}

void PrintEmbeddingsJson(const EmbeddingsPlan& plan) {
  const Sizes sizes = TotalSizes(plan);
  const std::string text =
      JsonObject()
          .Count("version", kEmbeddingsVersion)
          .Raw("tables", JsonLines(plan.tables, TableJson))
          .Raw("warnings", JsonLines(plan.findings, FindingJson))
          .Raw("settings", SettingsJson(plan.settings))
          .Text("search", EnumWordIfSet(v1::ScaleSearch_descriptor(), plan.search))
          .Text("model_acc_json", plan.settings.model_acc_json())
          .Raw("emb_ckpt_mapping", plan.settings.input_tile_embeddings() ? JsonString(plan.mapping) : "null")
          .Raw("totals", JsonObject()
                             .Count("copied_tensors", std::ssize(plan.others))
                             .Count("input_bytes", sizes.input)
                             .Count("output_bytes", sizes.output)
                             .Close())
          .Close();
  absl::PrintF("%s\n", text);
  std::fflush(stdout);
}

}  // namespace quantd::client
