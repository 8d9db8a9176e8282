#include "tests/client/checkpoints.h"

#include <array>
#include <fstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/support/goldens.h"
#include "tests/support/process.h"

namespace quantd::test {

namespace fs = std::filesystem;

void WriteFile(const fs::path& path, const std::string& contents) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file << contents << std::flush;
}

std::string RawSafetensors(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\0');
}

void WriteSafetensors(const fs::path& path, const TensorMap& tensors, const std::string& metadata) {
  std::string header = R"({"__metadata__":)" + metadata;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    absl::StrAppendFormat(&header, R"(,"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})", name,
                          DTypeName(tensor.dtype), absl::StrJoin(tensor.shape, ","), data.size(),
                          data.size() + tensor.bytes.size());
    data.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  WriteFile(path, RawSafetensors(header + "}", 0) + data);
}

void WriteModelFolder(const fs::path& folder, const TensorMap& tensors) {
  constexpr std::array kNames = {kFirstShard, kSecondShard};
  std::array<TensorMap, 2> shards;
  std::vector<std::string> entries;
  for (const auto& [name, tensor] : tensors) {
    const size_t shard = entries.size() % 2;
    shards[shard][name] = tensor;
    entries.push_back(absl::StrFormat(R"(  "%s": "%s")", name, kNames[shard]));
  }
  for (const size_t shard : {0, 1}) WriteSafetensors(folder / kNames[shard], shards[shard]);
  WriteFile(folder / kIndexFile, "{\"weight_map\": {\n" + absl::StrJoin(entries, ",\n") + "\n}}\n");
  WriteFile(folder / "config.json", "{\n  \"model_type\": \"llama\"\n}\n");
  WriteFile(folder / "tokenizer.json", R"({"version": "1.0"})");
}

fs::path TinyLlama() { return GoldenDirectory() / "tensors" / "tiny_llama.safetensors"; }

std::map<std::string, std::string> Snapshot(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    files[entry.path().lexically_relative(folder)] = entry.is_directory() ? "/" : ReadFile(entry.path());
  }
  return files;
}

Outcome RunCommand(std::vector<std::string> command, std::vector<std::string> environment) {
  environment.emplace_back("QUANTD_DEVICES=cpu");
  Process process(std::move(command), std::move(environment));
  return {process.Wait(), process.Stdout(), process.Stderr()};
}

Outcome Quantctl(std::vector<std::string> arguments, std::vector<std::string> environment) {
  arguments.insert(arguments.begin(), ProgramPath("quantctl"));
  return RunCommand(std::move(arguments), std::move(environment));
}

}  // namespace quantd::test
