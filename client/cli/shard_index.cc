#include "client/cli/shard_index.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/json.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/text.h"

namespace quantd::client {

absl::StatusOr<std::vector<int64_t>> ShardIndex::StartShard(const File& file,
                                                            std::span<const v1::TensorSpec* const> tensors,
                                                            const Metadata& metadata) {
  for (const v1::TensorSpec* spec : tensors) {
    if (files_by_tensor_.emplace(spec->name(), &file).second) continue;
    return FileError(file.path(), absl::StrFormat("it would hold tensor %s twice", Quote(spec->name())));
  }
  absl::StatusOr<SafetensorsLayout> layout = LayOutSafetensors(tensors, metadata);
  if (!layout.ok()) return WithContext(file.path().string(), layout.status());
  QUANTD_TRY(file.Reserve(layout->file_bytes));
  QUANTD_TRY(file.WriteText(layout->head));
  data_bytes_ += layout->file_bytes - std::ssize(layout->head);
  return std::move(layout->offsets);
}

absl::Status ShardIndex::Stage(const std::string& name, StagedOutput& output) const {
  std::string text =
      absl::StrFormat("{\n  \"metadata\": {\"total_size\": %d},\n  \"weight_map\": {", data_bytes_);
  for (const auto& [tensor, file] : files_by_tensor_) {
    absl::StrAppend(&text, text.back() == '{' ? "\n    " : ",\n    ", JsonString(tensor), ": ",
                    JsonString(file->path().filename().native()));
  }
  text += "\n  }\n}\n";
  QUANTD_ASSIGN(const File* index, output.Add(name));
  return index->WriteText(text);
}

}  // namespace quantd::client
