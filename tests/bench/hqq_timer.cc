// quantd's side of hqq_bench.py. Reads a bf16 matrix from stdin and quantizes it to hqq-4-64 on one thread.
// Prints a line with the processor seconds and the instruction set, and then the codes.
#include <array>
#include <cstdio>
#include <ctime>
#include <vector>

#include "absl/strings/numbers.h"
#include "kernels/backend.h"
#include "kernels/format/presets.h"

namespace quantd {
namespace {

int Fail(const std::string& message) {
  std::fprintf(stderr, "hqq_timer: %s\n", message.c_str());
  return 1;
}

int Time(std::array<int64_t, 2> shape) {
  const absl::StatusOr<Layout> layout =
      Layout::Create(FindPreset("hqq-4-64").value().scheme, DType::kBF16, shape);
  if (!layout.ok()) return Fail(layout.status().ToString());
  std::vector<std::byte> input(layout->input_bytes());
  std::vector<std::byte> output(layout->output_bytes());
  if (std::fread(input.data(), 1, input.size(), stdin) != input.size()) return Fail("the input is short");
  QuantizeJob job{*layout, input.data()};
  job.PlacePartsAt(output.data());
  const std::unique_ptr<Backend> backend = CreateCpuBackend({.threads = 1}).value();

  const std::clock_t start = std::clock();
  const absl::Status status = MeasureAndQuantize(*backend, job);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  if (!status.ok() || job.faults.any()) return Fail("quantizing failed");

  std::printf("%f %s\n", seconds, SupportedInstructionSets().front().c_str());
  std::fwrite(job.parts[Layout::kData], 1, layout->parts()[Layout::kData].bytes(), stdout);
  return 0;
}

}  // namespace
}  // namespace quantd

int main(int argc, char** argv) {
  int64_t rows = 0;
  int64_t columns = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &rows) || !absl::SimpleAtoi(argv[2], &columns))
    return quantd::Fail("usage: hqq_timer ROWS COLUMNS <MATRIX");
  return quantd::Time({rows, columns});
}
