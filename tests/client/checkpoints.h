// Checkpoint files for tests, written without the code under test, and running quantctl on them.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tests/support/matrices.h"

namespace quantd::test {

void WriteFile(const std::filesystem::path& path, const std::string& contents);

// A length, `header`, and `data_bytes` zeros, whether or not they agree.
std::string RawSafetensors(const std::string& header, size_t data_bytes);

// Names go into the JSON as they are. `metadata` is a JSON object.
void WriteSafetensors(const std::filesystem::path& path, const TensorMap& tensors,
                      const std::string& metadata = R"({"format":"pt"})");

// A folder with the tensors dealt out to two shards, an index, a config and a tokenizer.
void WriteModelFolder(const std::filesystem::path& folder, const TensorMap& tensors);
inline constexpr const char* kFirstShard = "model-00001-of-00002.safetensors";
inline constexpr const char* kSecondShard = "model-00002-of-00002.safetensors";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";

std::filesystem::path TinyLlama();

// Everything under a folder, hidden or not, by relative path. A subfolder's contents are "/".
std::map<std::string, std::string> Snapshot(const std::filesystem::path& folder);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs a command to its end. Any private quantd that it starts uses the CPU.
Outcome RunCommand(std::vector<std::string> command, std::vector<std::string> environment = {});
Outcome Quantctl(std::vector<std::string> arguments, std::vector<std::string> environment = {});

}  // namespace quantd::test
