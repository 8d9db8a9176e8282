#include "client/cli/native_restore.h"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "absl/strings/str_format.h"
#include "client/cli/json.h"
#include "client/cli/native_format.h"
#include "client/cli/shard_index.h"
#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

using Headers = std::map<std::string, v1::DequantizeHeader>;

// Takes one JSON value of a tensor's entry. False if it cannot be there.
bool ReadField(std::span<const std::string> path, const JsonValue& value, v1::DequantizeHeader& header) {
  using Kind = JsonValue::Kind;
  if (path.empty()) return value.kind == Kind::kObject;
  if (path[0] == "scheme") {
    header.mutable_scheme()->set_preset(std::string(value.text));
    return value.kind == Kind::kString;
  }
  if (path[0] == "dtype") {
    const std::optional<v1::DataType> dtype = ParseDataType(std::string(value.text));
    header.mutable_tensor()->set_dtype(dtype.value_or(v1::DATA_TYPE_UNSPECIFIED));
    return dtype.has_value();
  }
  if (path[0] != "shape") return true;  // A later version's.
  if (path.size() == 1) return value.kind == Kind::kArray;
  header.mutable_tensor()->add_shape(value.count);
  return value.kind == Kind::kCount && header.tensor().shape_size() <= 2;
}

absl::StatusOr<Headers> ReadHeaders(const Metadata& metadata) {
  const auto text = metadata.find(kNativeTensorsKey);
  if (text == metadata.end()) return absl::InvalidArgumentError("it is missing");
  Headers headers;
  QUANTD_TRY(VisitJson(text->second, [&](std::span<const std::string> path, const JsonValue& value) {
    if (path.empty()) {
      return value.kind == JsonValue::Kind::kObject ? absl::OkStatus()
                                                    : absl::InvalidArgumentError("it is not a JSON object");
    }
    if (ReadField(path.subspan(1), value, headers[path[0]])) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrFormat("tensor %s has an invalid %s", Quote(path[0]), path.size() > 1 ? path[1] : "entry"));
  }));
  for (auto& [name, header] : headers) {
    if (!header.has_scheme() || header.tensor().dtype() == v1::DATA_TYPE_UNSPECIFIED ||
        header.tensor().shape_size() != 2) {
      return absl::InvalidArgumentError(
          absl::StrFormat("tensor %s needs a scheme, a dtype and a shape of two dimensions", Quote(name)));
    }
    header.mutable_tensor()->set_name(name);
    header.set_output_dtype(header.tensor().dtype());
  }
  return headers;
}

class Restorer {
 public:
  Restorer(const Client& client, StagedOutput& output) : client_(client), output_(output) {}

  absl::Status StageFile(std::span<const Shard> shards) {
    std::vector<DequantizeTask> restored;
    std::vector<CopyTask> copied;
    std::vector<const v1::TensorSpec*> specs;  // Those of `copied`, then those of `restored`.
    Metadata metadata;
    for (const Shard& shard : shards) {
      Unclaimed unclaimed;
      for (const StoredTensor& stored : shard.header.tensors) unclaimed[stored.spec.name()] = &stored;
      const absl::Status claimed = ClaimParts(shard, unclaimed, restored);
      if (!claimed.ok()) return WithContext(shard.file.path().string(), claimed);
      for (const StoredTensor& stored : shard.header.tensors) {
        if (!unclaimed.contains(stored.spec.name())) continue;
        copied.push_back({&shard.file, stored.offset, stored.bytes});
        specs.push_back(&stored.spec);
      }
      metadata.insert(shard.header.metadata.begin(), shard.header.metadata.end());
    }
    for (const DequantizeTask& task : restored) specs.push_back(&task.header.tensor());
    metadata.erase(kNativeVersionKey);
    metadata.erase(kNativeTensorsKey);

    QUANTD_ASSIGN(const File* file, output_.Add(shards.front().file.path().filename()));
    QUANTD_ASSIGN(const std::vector<int64_t> offsets, index_.StartShard(*file, specs, metadata));
    auto offset = offsets.begin();
    for (CopyTask& task : copied) {
      task.output = file;
      task.output_offset = *offset++;
      tasks_.copy.push_back(task);
    }
    for (DequantizeTask& task : restored) {
      task.output = file;
      task.output_offsets = {*offset++};
      tasks_.dequantize.push_back(std::move(task));
    }
    return absl::OkStatus();
  }

  absl::Status StageIndex(const std::string& name) const { return index_.Stage(name, output_); }
  Tasks TakeTasks() { return std::move(tasks_); }

 private:
  using Unclaimed = std::map<std::string_view, const StoredTensor*>;

  // Adds a task for each quantized tensor of the shard, and takes its parts out of `unclaimed`.
  absl::Status ClaimParts(const Shard& shard, Unclaimed& unclaimed, std::vector<DequantizeTask>& tasks) {
    absl::StatusOr<Headers> headers = ReadHeaders(shard.header.metadata);
    if (!headers.ok()) {
      return WithContext(absl::StrFormat("the metadata %s is damaged", kNativeTensorsKey), headers.status());
    }
    for (auto& [name, header] : *headers) {
      QUANTD_ASSIGN(const v1::GetLayoutResponse* layout, LayoutOf(header));
      QUANTD_ASSIGN(SlabbedParts slabbed, SlabbedParts::Create(header.tensor(), *layout));
      header.set_slab_rows(slabbed.slab_rows());
      DequantizeTask& task =
          tasks.emplace_back(DequantizeTask{&shard.file, std::move(header), std::move(slabbed)});
      for (const v1::PartLayout& part : layout->parts()) {
        const std::string part_name = name + "." + part.spec().name();
        const auto found = unclaimed.find(part_name);
        if (found == unclaimed.end() || !SameType(found->second->spec, part.spec())) {
          return absl::InvalidArgumentError(
              absl::StrFormat("tensor %s is %s, but %s stores it as %s", Quote(part_name),
                              found == unclaimed.end() ? "missing" : DescribeType(found->second->spec),
                              layout->preset(), DescribeType(part.spec())));
        }
        task.input_offsets.push_back(found->second->offset);
        unclaimed.erase(found);
      }
    }
    return absl::OkStatus();
  }

  // A model has few distinct shapes, so this makes few calls.
  absl::StatusOr<const v1::GetLayoutResponse*> LayoutOf(const v1::DequantizeHeader& header) {
    const std::string key = DescribeType(header.tensor()) + header.scheme().preset();
    if (!layouts_.contains(key)) {
      QUANTD_ASSIGN(layouts_[key], client_.GetLayout(header.tensor(), header.scheme()));
    }
    return &layouts_[key];
  }

  const Client& client_;
  StagedOutput& output_;
  std::map<std::string, v1::GetLayoutResponse> layouts_;
  ShardIndex index_;
  Tasks tasks_;
};

}  // namespace

absl::Status CheckNative(const Checkpoint& checkpoint) {
  for (const Shard& shard : checkpoint.shards) {
    const auto version = shard.header.metadata.find(kNativeVersionKey);
    if (version == shard.header.metadata.end()) {
      return FileError(
          shard.file.path(),
          absl::StrFormat("it is not in the native format, since its metadata has no %s; only the "
                          "output of `quantctl quantize --format native` can be dequantized",
                          kNativeVersionKey));
    }
    if (version->second != kNativeVersion) {
      return FileError(shard.file.path(),
                       absl::StrFormat("it has version %s of the native format, but this quantctl reads only "
                                       "version %s; upgrade it",
                                       Quote(version->second), kNativeVersion));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tasks> StageRestoredFiles(const Checkpoint& checkpoint, const Client& client, bool keep_shards,
                                         StagedOutput& output) {
  Restorer restorer(client, output);
  if (keep_shards) {
    for (const Shard& shard : checkpoint.shards) QUANTD_TRY(restorer.StageFile({&shard, 1}));
    if (!checkpoint.index_path.empty()) QUANTD_TRY(restorer.StageIndex(checkpoint.index_path.filename()));
  } else {
    QUANTD_TRY(restorer.StageFile(checkpoint.shards));
  }
  return restorer.TakeTasks();
}

}  // namespace quantd::client
