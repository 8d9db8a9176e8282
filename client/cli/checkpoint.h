// The input of quantctl: a safetensors file, or a Hugging Face model folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/file.h"
#include "client/cli/safetensors.h"

namespace quantd::client {

struct Shard {
  File file;
  SafetensorsHeader header;
};

struct Checkpoint {
  std::filesystem::path path;
  bool is_folder = false;
  std::vector<Shard> shards;          // In the order of their names. No two hold the same tensor.
  std::filesystem::path index_path;   // Empty if there is no index.
  std::filesystem::path config_path;  // Empty if there is no config.json.
  std::string config;                 // Its text, in UTF-8.
};

// Reads and checks every header, and keeps the shards open.
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

// What a model folder holds beside its shards and index, hidden entries aside.
struct SideFiles {
  std::vector<File> small;          // The config, the tokenizer and the like.
  std::vector<std::string> others;  // The names of subfolders, large files and weights in other formats.
};

absl::StatusOr<SideFiles> OpenSideFiles(const Checkpoint& checkpoint);

// The names in a folder, sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::filesystem::path& folder);

}  // namespace quantd::client
