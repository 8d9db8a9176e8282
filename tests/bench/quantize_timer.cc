// quantd's side of quantize_bench.py: times one preset on the CPU backend, either way. The matrix repeats a
// file's values.
#include <array>
#include <filesystem>
#include <fstream>

#include "kernels/backend.h"
#include "kernels/format/presets.h"
#include "tests/bench/timer_loop.h"

namespace quantd::bench {
namespace {

template <class T>
T ValueOf(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

// Aligned to a cache line, as the server's slabs and the peers' tensors are.
struct alignas(64) Line {
  std::byte bytes[64];
};

std::vector<Line> LinesFor(int64_t bytes) { return std::vector<Line>(CeilDiv(bytes, sizeof(Line))); }

void FillFromFile(const std::string& path, std::span<Line> lines) {
  const std::span values(reinterpret_cast<char*>(lines.data()), lines.size_bytes());
  const size_t period = std::min<size_t>(std::filesystem::file_size(path), values.size());
  if (period == 0 || !std::ifstream(path).read(values.data(), static_cast<std::streamsize>(period)))
    throw std::runtime_error("could not read " + path);
  for (size_t at = period; at < values.size(); at += period)
    std::copy_n(values.begin(), std::min(period, values.size() - at), &values[at]);
}

void TimeQuantize(const std::vector<std::string>& words) {
  const Scheme scheme = ValueOf(FindPreset(words[0])).scheme;
  const DType dtype = words[1] == "BF16" ? DType::kBF16 : words[1] == "F16" ? DType::kF16 : DType::kF32;
  const std::unique_ptr<Backend> backend = ValueOf(CreateCpuBackend({std::stoi(words[3]), words[2]}));
  const std::array<int64_t, 2> shape = {std::stoll(words[4]), std::stoll(words[5])};
  const Layout layout = ValueOf(Layout::Create(scheme, dtype, shape));

  std::vector<Line> input = LinesFor(layout.input_bytes());
  FillFromFile(words[6], input);
  std::vector<Line> output = LinesFor(layout.output_bytes());
  QuantizeJob job{layout, reinterpret_cast<const std::byte*>(input.data())};
  job.PlacePartsAt(reinterpret_cast<std::byte*>(output.data()));
  const std::vector<float> scales(scheme.rule == Rule::kGiven ? layout.blocks() : 0, 1e-3F);
  if (!scales.empty()) job.given = {.scales = scales.data(), .offsets = scales.data()};

  const auto quantize = [&] {
    if (!MeasureAndQuantize(*backend, job).ok() || job.faults.any())
      throw std::runtime_error("quantizing failed");
  };
  if (words[7] == "quantize") return ServeTimings(backend->info().description, quantize);

  quantize();
  DequantizeJob back{layout, ConsecutiveParts<const std::byte>(layout, job.parts[Layout::kData]), dtype,
                     reinterpret_cast<std::byte*>(input.data())};
  ServeTimings(backend->info().description, [&] {
    if (!backend->Dequantize(std::array{&back}).ok() || back.unsound)
      throw std::runtime_error("dequantizing failed");
  });
}

}  // namespace
}  // namespace quantd::bench

int main(int argc, char** argv) {
  return quantd::bench::TimerMain(
      argc, argv, "PRESET DTYPE INSTRUCTION_SET THREADS ROWS COLUMNS FILE quantize|dequantize",
      quantd::bench::TimeQuantize);
}
