// Times each preset on cuda:0, with a bf16 matrix: cuda_bench [--benchmark_...] [ROWS COLUMNS]
//
//   kernel/PRESET   the kernel alone. `of_copy` is its memory traffic per second over a device-to-device
//   copy's. staged/PRESET   Backend::Quantize, from host memory to host memory.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "kernels/backend.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/piece.h"
#include "kernels/cuda/runtime.h"
#include "kernels/format/presets.h"
#include "tests/support/matrices.h"

namespace quantd::cuda {
namespace {

using test::HostTensor;

constexpr std::array kPresets = {"int8wo",   "int4wo-32",     "int4wo-64", "int4wo-128", "int4wo-256",
                                 "fp8wo",    "fp8dq-per_row", "fp8-block", "emb-int8",   "emb-int4",
                                 "emb-int2", "emb-fp16",      "emb-fp32",  "ct-W4A16"};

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
  QuantizeJob job{layout, matrix.bytes.data()};
  const Piece piece(job, 0, layout.rows());
  std::vector<std::byte> staged(piece.input_bytes());
  piece.StageInput(staged.data());
  const DeviceFaults no_faults;
  const DeviceMemory input = Upload(staged.data(), piece.input_bytes());
  const DeviceMemory faults = Upload(&no_faults, sizeof(no_faults));
  const DeviceMemory output = Require(AllocateDeviceMemory(piece.output_bytes()));
  const DeviceMemory copy = Require(AllocateDeviceMemory(layout.input_bytes()));
  const DeviceMatrix on_device =
      piece.OnDevice(input.get(), output.get(), reinterpret_cast<DeviceFaults*>(faults.get()));

  DeviceTimer timer;
  double kernel_seconds = 0;
  double copy_seconds = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const double seconds = timer.Seconds([&] { return LaunchQuantize(on_device, timer.stream()); });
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
    benchmark::RegisterBenchmark(("kernel/" + name).c_str(), [&, layout](benchmark::State& state) {
      TimeKernel(state, *layout, matrix);
    })->UseManualTime();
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
