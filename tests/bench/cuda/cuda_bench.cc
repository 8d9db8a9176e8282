// Times each preset on cuda:0, with a bf16 matrix: cuda_bench [--benchmark_...] [ROWS COLUMNS]
//
// kernel/PRESET is the kernels alone, with any range given; `of_copy` is the bytes that they must read and
// write per second, over a device-to-device copy's. staged/PRESET is Backend::Quantize, from host memory to
// host memory. HQQ has only that, since the host steers its solver.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "kernels/backend.h"
#include "kernels/cuda/quantize_piece.h"
#include "kernels/cuda/runtime.h"
#include "kernels/format/presets.h"
#include "tests/support/matrices.h"

namespace quantd::cuda {
namespace {

using test::HostTensor;

constexpr std::array kPresets = {
    "int8wo",         "int4wo-32", "int4wo-128", "fp8wo",       "fp8dq-per_tensor", "fp8-block",
    "emb-int8",       "emb-int4",  "emb-fp16",   "emb-fp32",    "ct-W4A16",         "ct-W4A16_ASYM",
    "mxfp4",          "mxfp8",     "nvfp4",      "int8-column", "int4-g100",        "gemlite-32-8-None",
    "gemlite-32-4-64"};

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << "cuda_bench: " << status.message() << '\n';
  std::exit(1);
}

template <class T>
T Require(absl::StatusOr<T> value) {
  Require(value.status());
  return *std::move(value);
}

// Times work on a stream by the device's own clock.
class DeviceTimer {
 public:
  cudaStream_t stream() const { return stream_.get(); }

  // The seconds that one round of `enqueue` takes. The first is not timed: the others are queued while it
  // runs.
  double Seconds(const auto& enqueue) {
    constexpr int kRounds = 4;
    Require(enqueue());
    Require(Check(cudaEventRecord(start_.get(), stream()), "cudaEventRecord"));
    for (int round = 0; round < kRounds; ++round) Require(enqueue());
    Require(Check(cudaEventRecord(stop_.get(), stream()), "cudaEventRecord"));
    Require(Check(cudaEventSynchronize(stop_.get()), "cudaEventSynchronize"));
    float milliseconds = 0;
    Require(Check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "cudaEventElapsedTime"));
    return milliseconds / 1e3 / kRounds;
  }

 private:
  static Event CreateTimedEvent() {
    cudaEvent_t event = nullptr;
    Require(Check(cudaEventCreate(&event), "cudaEventCreate"));
    return Event(event);
  }

  Stream stream_ = Require(CreateStream());
  Event start_ = CreateTimedEvent();
  Event stop_ = CreateTimedEvent();
};

DeviceMemory Upload(const void* data, int64_t bytes) {
  DeviceMemory memory = Require(AllocateDeviceMemory(bytes));
  Require(Check(cudaMemcpy(memory.get(), data, bytes, cudaMemcpyHostToDevice), "cudaMemcpy"));
  Require(Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"));
  return memory;
}

void TimeKernel(benchmark::State& state, const Layout& layout, const HostTensor& matrix) {
  test::OwnedJob job(layout, matrix);
  const QuantizePiece piece(*job.job(), 0, layout.rows());
  const Regions<int64_t> bytes = piece.bytes();
  std::vector<std::byte> staged_input(bytes.input);
  std::vector<std::byte> staged_tally(bytes.tally);
  piece.Stage({staged_input.data(), staged_tally.data()});
  const DeviceMemory input = Upload(staged_input.data(), bytes.input);
  const DeviceMemory tally = Upload(staged_tally.data(), bytes.tally);
  const DeviceMemory output = Require(AllocateDeviceMemory(bytes.output + bytes.scratch));
  const DeviceMemory copy = Require(AllocateDeviceMemory(layout.input_bytes()));
  const Regions<std::byte*> on_device{input.get(), tally.get(), output.get(), output.get() + bytes.output};

  DeviceTimer timer;
  double kernel_seconds = 0;
  double copy_seconds = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const double seconds = timer.Seconds([&] { return piece.Launch(on_device, timer.stream()); });
    state.SetIterationTime(seconds);
    kernel_seconds += seconds;
    copy_seconds += timer.Seconds([&] {
      return Check(cudaMemcpyAsync(copy.get(), input.get(), layout.input_bytes(), cudaMemcpyDeviceToDevice,
                                   timer.stream()),
                   "cudaMemcpyAsync");
    });
  }
  const auto kernel_traffic = static_cast<double>(layout.input_bytes() + layout.output_bytes());
  const auto copy_traffic = static_cast<double>(2 * layout.input_bytes());
  state.SetBytesProcessed(state.iterations() * layout.input_bytes());
  state.counters["of_copy"] = (kernel_traffic / kernel_seconds) / (copy_traffic / copy_seconds);
}

void TimeStagedPath(benchmark::State& state, Backend& backend, const Layout& layout,
                    const HostTensor& matrix) {
  test::OwnedJob job(layout, matrix);
  for ([[maybe_unused]] auto iteration : state) Require(backend.Quantize(std::array{job.job()}));
  state.SetBytesProcessed(state.iterations() * layout.input_bytes());
}

void RunAll(int64_t rows, int64_t columns) {
  const std::unique_ptr<Backend> backend = Require(CreateCudaBackend({}));
  benchmark::AddCustomContext("device", backend->info().description);
  Require(TensorBytes(DType::kBF16, std::array{rows, columns}).status());
  std::mt19937_64 random(1);
  const HostTensor matrix = test::NormalMatrix(DType::kBF16, rows, columns, random);

  for (const std::string name : kPresets) {
    const absl::StatusOr<Layout> layout =
        Layout::Create(Require(FindPreset(name)).scheme, matrix.dtype, matrix.shape);
    if (!layout.ok()) {
      std::cerr << "cuda_bench: leaving out " << name << ": " << layout.status().message() << '\n';
      continue;
    }
    if (layout->CanBeCut()) {
      benchmark::RegisterBenchmark(("kernel/" + name).c_str(), [&, layout](benchmark::State& state) {
        TimeKernel(state, *layout, matrix);
      })->UseManualTime();
    }
    benchmark::RegisterBenchmark(("staged/" + name).c_str(), [&, layout](benchmark::State& state) {
      TimeStagedPath(state, *backend, *layout, matrix);
    })->UseRealTime();
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace quantd::cuda

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  // 256 MiB, several times any GPU's cache.
  int64_t rows = 32768;
  int64_t columns = 4096;
  const bool shape_given =
      argc == 3 && absl::SimpleAtoi(argv[1], &rows) && absl::SimpleAtoi(argv[2], &columns);
  if ((argc != 1 && !shape_given) || rows < 1 || columns < 1) {
    std::cerr << "usage: cuda_bench [--benchmark_...] [ROWS COLUMNS]\n";
    return 2;
  }
  quantd::cuda::RunAll(rows, columns);
  benchmark::Shutdown();
}
