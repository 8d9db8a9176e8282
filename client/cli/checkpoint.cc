#include "client/cli/checkpoint.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <system_error>
#include <unordered_map>

#include "absl/strings/str_format.h"
#include "client/cli/json.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

namespace fs = std::filesystem;

// The tensors of each shard.
using Index = std::map<std::string, std::vector<std::string>>;

constexpr const char* kSingleFileName = "model.safetensors";
constexpr const char* kIndexName = "model.safetensors.index.json";
constexpr int64_t kMaxConfigBytes = int64_t{3} << 20;  // The server's limit.
constexpr int64_t kMaxIndexBytes = int64_t{100} << 20;
constexpr int64_t kMaxSideFileBytes = int64_t{128} << 20;  // The largest tokenizers take about a quarter.

bool IsPickle(std::string_view name) {
  return name.ends_with(".bin") || name.ends_with(".pt") || name.ends_with(".pth") || name.ends_with(".ckpt");
}

bool HoldsWeights(std::string_view name) {
  constexpr std::array kEndings = {".safetensors", ".index.json", ".gguf", ".h5", ".msgpack", ".onnx", ".ot"};
  return IsPickle(name) ||
         std::ranges::any_of(kEndings, [&](const char* end) { return name.ends_with(end); });
}

// Hidden files are left out: macOS adds a "._NAME" beside each file that it archives.
std::vector<std::string> NamesEndingIn(std::string_view ending, std::vector<std::string> names) {
  std::erase_if(names, [&](const std::string& name) { return name[0] == '.' || !name.ends_with(ending); });
  return names;
}

absl::Status AddIndexEntry(const std::string& tensor, const JsonValue& shard, Index& index) {
  const std::string_view name = shard.text;
  if (!name.ends_with(".safetensors") ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it puts tensor %s in %s, which must be the name of a .safetensors file in the same folder",
        Quote(tensor), Quote(name)));
  }
  index[std::string(name)].push_back(tensor);
  return absl::OkStatus();
}

absl::StatusOr<Index> ReadIndex(const fs::path& path) {
  QUANTD_ASSIGN(const std::string text, ReadJsonText(path, kMaxIndexBytes));
  Index index;
  const auto visit = [&](std::span<const std::string> keys, const JsonValue& value) {
    const bool is_entry = keys.size() == 2 && keys[0] == "weight_map";
    return is_entry ? AddIndexEntry(keys[1], value, index) : absl::OkStatus();
  };
  QUANTD_TRY(WithContext(path.string(), VisitJson(text, visit)));
  if (index.empty()) return FileError(path, "it has no \"weight_map\" that lists the tensors' files");
  return index;
}

absl::Status ExplainMissingWeights(const fs::path& folder, const std::vector<std::string>& names) {
  if (const auto pickle = std::ranges::find_if(names, IsPickle); pickle != names.end()) {
    return FileError(folder,
                     absl::StrFormat("it has only pickled weights (%s), which quantctl does not read; "
                                     "convert them to safetensors",
                                     *pickle));
  }
  if (std::ranges::count(names, "snapshots") != 0) {
    return FileError(folder, "it has no .safetensors file; name one of the folders under its snapshots/");
  }
  return FileError(folder, "it has no .safetensors file");
}

// Like transformers, prefers model.safetensors to an index. Sets the checkpoint's index_path if it uses one.
absl::StatusOr<Index> FindShards(Checkpoint& checkpoint) {
  const fs::path& folder = checkpoint.path;
  QUANTD_ASSIGN(const std::vector<std::string> names, ListFolder(folder));
  if (std::ranges::count(names, kSingleFileName) != 0) return Index{{kSingleFileName, {}}};

  std::vector<std::string> indexes = NamesEndingIn(".safetensors.index.json", names);
  if (std::ranges::count(indexes, kIndexName) != 0) indexes = {kIndexName};
  if (indexes.size() == 1) {
    checkpoint.index_path = folder / indexes[0];
    return ReadIndex(checkpoint.index_path);
  }

  const std::vector<std::string> files = NamesEndingIn(".safetensors", names);
  if (files.empty()) return ExplainMissingWeights(folder, names);
  const bool one_of_several =
      files[0].find("-of-0") != std::string::npos && !files[0].ends_with("-of-00001.safetensors");
  if (files.size() == 1 && !one_of_several) return Index{{files[0], {}}};
  return FileError(folder, absl::StrFormat("it has no %s to say which files, beside %s, make up the model; "
                                           "add it, or name one file",
                                           kIndexName, files[0]));
}

absl::Status AddShard(const fs::path& path, Checkpoint& checkpoint) {
  QUANTD_ASSIGN(File file, File::OpenToRead(path));
  QUANTD_ASSIGN(SafetensorsHeader header, ReadSafetensorsHeader(file));
  checkpoint.shards.push_back({std::move(file), std::move(header)});
  return absl::OkStatus();
}

// A tensor that the index omits is kept, since transformers loads it too.
absl::Status CheckAgainstIndex(const Checkpoint& checkpoint, const Index& index) {
  std::unordered_map<std::string_view, const Shard*> holders;
  for (const Shard& shard : checkpoint.shards) {
    for (const StoredTensor& tensor : shard.header.tensors) {
      const auto [holder, is_new] = holders.emplace(tensor.spec.name(), &shard);
      if (is_new) continue;
      return FileError(shard.file.path(),
                       absl::StrFormat("tensor %s is also in %s", Quote(tensor.spec.name()),
                                       holder->second->file.path().string()));
    }
  }
  for (const Shard& shard : checkpoint.shards) {
    const std::string name = shard.file.path().filename();
    for (const std::string& tensor : index.at(name)) {
      if (holders[tensor] == &shard) continue;
      return FileError(
          checkpoint.index_path,
          absl::StrFormat("it puts tensor %s in %s, which does not hold it", Quote(tensor), name));
    }
  }
  return absl::OkStatus();
}

bool IsMissing(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() == fs::file_type::not_found;
}

absl::Status AddFolder(Checkpoint& checkpoint) {
  QUANTD_ASSIGN(const Index index, FindShards(checkpoint));
  for (const auto& [name, tensors] : index) {
    if (!checkpoint.index_path.empty() && IsMissing(checkpoint.path / name)) {
      return FileError(
          checkpoint.index_path,
          absl::StrFormat("it lists %s, which is missing; is the download complete?", Quote(name)));
    }
    QUANTD_TRY(AddShard(checkpoint.path / name, checkpoint));
  }
  return CheckAgainstIndex(checkpoint, index);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return SystemError(folder, "list it", error.value());
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Checkpoint> OpenCheckpoint(const fs::path& path) {
  std::error_code ignored;
  Checkpoint checkpoint{.path = path, .is_folder = fs::is_directory(path, ignored)};
  QUANTD_TRY(checkpoint.is_folder ? AddFolder(checkpoint) : AddShard(path, checkpoint));

  const fs::path config = (checkpoint.is_folder ? path : path.parent_path()) / "config.json";
  if (!IsMissing(config)) {
    checkpoint.config_path = config;
    QUANTD_ASSIGN(checkpoint.config, ReadJsonText(config, kMaxConfigBytes));
  }
  return checkpoint;
}

absl::StatusOr<SideFiles> OpenSideFiles(const Checkpoint& checkpoint) {
  QUANTD_ASSIGN(const std::vector<std::string> names, ListFolder(checkpoint.path));
  SideFiles side_files;
  for (const std::string& name : names) {
    const fs::path path = checkpoint.path / name;
    const auto is_this = [&](const Shard& shard) { return shard.file.path() == path; };
    if (name[0] == '.' || path == checkpoint.index_path || std::ranges::any_of(checkpoint.shards, is_this)) {
      continue;
    }
    std::error_code ignored;
    if (HoldsWeights(name) || fs::is_directory(path, ignored) || fs::is_other(path, ignored)) {
      side_files.others.push_back(name);
      continue;
    }
    QUANTD_ASSIGN(File file, File::OpenToRead(path));
    if (file.size() > kMaxSideFileBytes) {
      side_files.others.push_back(name);
    } else {
      side_files.small.push_back(std::move(file));
    }
  }
  return side_files;
}

}  // namespace quantd::client
