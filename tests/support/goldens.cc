#include "tests/support/goldens.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace quantd::test {
namespace {

using nlohmann::json;

DType ParseDType(const std::string& name) {
  for (int i = 1; i <= static_cast<int>(DType::kC64); ++i) {
    if (DTypeName(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  throw std::runtime_error("unknown dtype " + name);
}

QuantizeGolden MakeGolden(const json& entry, const TensorMap& tensors) {
  QuantizeGolden golden{entry.at("case"), entry.at("preset"), tensors.at(entry.at("inputs").at("weight"))};
  for (const auto& [role, name] : entry.at("outputs").items()) {
    (role == "dequantized" ? golden.dequantized.emplace() : golden.parts[role]) = tensors.at(name);
  }
  const json& inputs = entry.at("inputs");
  if (inputs.contains("scale")) golden.scales = ToFloats(tensors.at(inputs.at("scale")));
  if (inputs.contains("zero")) golden.offsets = ToFloats(tensors.at(inputs.at("zero")));
  if (entry.contains("atol")) entry.at("atol").get_to(golden.tolerances);
  if (entry.value("refused", false)) {
    const json& at = entry.at("refused_at");
    golden.refused_at = Position{at.at("row")};
    if (at.contains("column")) golden.refused_at->column = at.at("column").get<int64_t>();
  }
  return golden;
}

// The parts, with the golden's bytes in place of each that is within its stated tolerance.
TensorMap WithinTolerance(TensorMap parts, const QuantizeGolden& golden) {
  for (const auto& [name, tolerance] : golden.tolerances) {
    const auto near = [limit = tolerance](float a, float b) { return std::abs(a - b) <= limit; };
    const HostTensor& expected = golden.parts.at(name);
    if (parts.contains(name) && std::ranges::equal(ToFloats(parts[name]), ToFloats(expected), near)) {
      parts[name].bytes = expected.bytes;
    }
  }
  return parts;
}

std::vector<QuantizeGolden> LoadQuantizeGoldens() {
  const std::filesystem::path folder = GoldenDirectory() / "tensors";
  const json manifest = json::parse(std::ifstream(folder / "manifest.json"));
  std::map<std::string, TensorMap> files;
  std::vector<QuantizeGolden> goldens;
  for (const json& entry : manifest.at("cases")) {
    if (entry.at("kind") != "quantize") continue;
    const std::string file = entry.at("file");
    if (!files.contains(file)) files[file] = ReadSafetensors(folder / file).tensors;
    goldens.push_back(MakeGolden(entry, files[file]));
  }
  return goldens;
}

}  // namespace

std::filesystem::path GoldenDirectory() {
  const char* copy = std::getenv("QUANTD_GOLDEN_DIR");
  return copy != nullptr ? copy : QUANTD_GOLDEN_DIR;
}

SafetensorsFile ReadSafetensors(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  stream.exceptions(std::ios::failbit | std::ios::badbit);
  int64_t header_bytes = 0;
  stream.read(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
  std::string text(header_bytes, '\0');
  stream.read(text.data(), header_bytes);

  const json header = json::parse(text);
  SafetensorsFile file;
  int64_t total_bytes = 8 + header_bytes;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      entry.get_to(file.metadata);
      continue;
    }
    const auto [begin, end] = entry.at("data_offsets").get<std::pair<int64_t, int64_t>>();
    HostTensor tensor{ParseDType(entry.at("dtype")), entry.at("shape"), std::vector<std::byte>(end - begin)};
    if (TensorBytes(tensor.dtype, tensor.shape).value() != end - begin) {
      throw std::runtime_error(name + " does not have its shape's size");
    }
    stream.seekg(8 + header_bytes + begin).read(reinterpret_cast<char*>(tensor.bytes.data()), end - begin);
    total_bytes += end - begin;
    file.tensors[name] = std::move(tensor);
  }
  if (total_bytes != static_cast<int64_t>(std::filesystem::file_size(path))) {
    throw std::runtime_error(path.string() + " has bytes that belong to no tensor");
  }
  return file;
}

const std::vector<QuantizeGolden>& QuantizeGoldens() {
  static const std::vector<QuantizeGolden> goldens = LoadQuantizeGoldens();
  return goldens;
}

std::string DifferenceFromGolden(const absl::StatusOr<TensorMap>& actual, const QuantizeGolden& golden) {
  if (!golden.refused_at)
    return Difference(actual.ok() ? WithinTolerance(*actual, golden) : actual, golden.parts);
  const std::optional<Position> at = PositionOf(actual.status());
  if (absl::IsInvalidArgument(actual.status()) && at && at->row == golden.refused_at->row &&
      at->column == golden.refused_at->column) {
    return "";
  }
  return "expected a refusal at row " + std::to_string(golden.refused_at->row) + ", got " +
         actual.status().ToString();
}

}  // namespace quantd::test
