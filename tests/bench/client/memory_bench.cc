// memory_bench [GB...]: the peak memory of quantctl and quantd on generated checkpoints of those sizes.
// The files go under TMPDIR.
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <fstream>
#include <stdexcept>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tests/support/matrices.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

constexpr const char* kPreset = "int4wo-32";  // Its transposed scales need the most buffering.
constexpr int64_t kColumns = 4096;
constexpr int64_t kBlockRows = 128;
constexpr int64_t kBlockBytes = kBlockRows * kColumns * 2;
constexpr int64_t kTensors = 4;  // So that a larger checkpoint has larger tensors too.

// Repeats one block, since a child's peak memory starts from its parent's. Returns the bytes of data.
int64_t WriteCheckpoint(const std::filesystem::path& path, double gigabytes) {
  const auto blocks = static_cast<int64_t>(std::ceil(gigabytes * 1e9 / kTensors / kBlockBytes));
  std::string header;
  for (int64_t i = 0; i < kTensors; ++i) {
    absl::StrAppendFormat(
        &header, R"(%s"layers.%d.up_proj.weight":{"dtype":"BF16","shape":[%d,%d],"data_offsets":[%d,%d]})",
        i == 0 ? "{" : ",", i, blocks * kBlockRows, kColumns, i * blocks * kBlockBytes,
        (i + 1) * blocks * kBlockBytes);
  }
  header += "}";

  std::mt19937_64 random(1);
  const HostTensor block = NormalMatrix(DType::kBF16, kBlockRows, kColumns, random);
  const uint64_t length = header.size();
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
  for (int64_t i = 0; i < kTensors * blocks; ++i) {
    file.write(reinterpret_cast<const char*>(block.bytes.data()), kBlockBytes);
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
  return kTensors * blocks * kBlockBytes;
}

// Waits for the process to succeed, and leaves it for its owner to reap.
double PeakMegabytes(Process& process) {
  siginfo_t ending{};
  rusage usage{};
  // Unlike the C library's waitid, the system call reports the usage.
  if (syscall(SYS_waitid, P_PID, process.pid(), &ending, WEXITED | WNOWAIT, &usage) != 0 ||
      process.Wait() != 0) {
    throw std::runtime_error("a program failed:\n" + process.Stderr());
  }
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

void Measure(double gigabytes) {
  const TempDir folder;
  const std::filesystem::path in = folder.path() / "in.safetensors";
  const double input_gigabytes = static_cast<double>(WriteCheckpoint(in, gigabytes)) / 1e9;
  sync();  // Or the run would compete with the input's own way to the disk.

  ServerProcess server;
  const auto start = std::chrono::steady_clock::now();
  Process quantctl({ProgramPath("quantctl"), "--server", server.address(), "quantize", in,
                    folder.path() / "out.safetensors", "--scheme", kPreset});
  const double client_peak = PeakMegabytes(quantctl);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  server.process().Signal(SIGTERM);
  absl::PrintF("%8.2f %12.1f %10.1f %8.2f %8.2f\n", input_gigabytes, client_peak,
               PeakMegabytes(server.process()), seconds, input_gigabytes / seconds);
}

}  // namespace
}  // namespace quantd::test

int main(int argc, char** argv) try {
  std::vector<double> sizes;
  for (const char* argument : std::span(argv, argc).subspan(1)) {
    double& size = sizes.emplace_back();
    if (absl::SimpleAtod(argument, &size) && size > 0 && size <= 1000) continue;
    absl::FPrintF(stderr, "usage: memory_bench [GB...], each above 0 and at most 1000\n");
    return 2;
  }
  if (sizes.empty()) sizes = {1};

  absl::PrintF("quantctl quantize --scheme %s on bf16, file to file: peak resident memory, and speed.\n",
               quantd::test::kPreset);
  absl::PrintF("%8s %12s %10s %8s %8s\n", "input GB", "quantctl MB", "quantd MB", "seconds", "GB/s");
  for (const double size : sizes) quantd::test::Measure(size);
} catch (const std::exception& error) {
  absl::FPrintF(stderr, "memory_bench: %s\n", error.what());
  return 1;
}
