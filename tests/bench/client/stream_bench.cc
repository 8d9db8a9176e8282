// What a QuantizeStream costs, kernel and checksums included, beside a plain TCP echo.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <stdexcept>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "client/cpp/client.h"
#include "proto/wire.h"
#include "tests/support/matrices.h"
#include "tests/support/probes.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

constexpr std::array kPresets = {"int8wo", "int4wo-128", "fp8wo"};
constexpr int kRounds = 7;
constexpr int64_t kRows = 4096;
constexpr int64_t kColumns = 4096;
constexpr int kTensors = 16;  // 512 MiB a run, times the scale.
constexpr size_t kEchoWriteBytes = size_t{1} << 20;

void Require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

// In seconds for each GB, counting both directions.
struct Cost {
  double server = 0;
  double client = 0;
  double wall = 0;

  double cpu() const { return server + client; }
};

// `run` returns the bytes that it moved. The echo's two ends are both in this process.
Cost Measure(pid_t server, const std::function<int64_t()>& run) {
  const auto now = [&] {
    return Cost{CpuSeconds(server), CpuSeconds(getpid()),
                std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count()};
  };
  const Cost before = now();
  const double gigabytes = static_cast<double>(run()) / 1e9;
  const Cost after = now();
  return {(after.server - before.server) / gigabytes, (after.client - before.client) / gigabytes,
          (after.wall - before.wall) / gigabytes};
}

void SendAll(int socket, std::span<const std::byte> bytes) {
  Require(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes),
          "the echo cannot send");
}

// Calls `use` with each MiB until the other end has no more.
void ReceiveAll(int socket, const std::function<void(std::span<const std::byte>)>& use) {
  // In the middle of a page, which spares the echo the slow copies that client/cpp/buffer_pool.h describes.
  std::vector<std::byte> storage(kEchoWriteBytes + 4096);
  const std::span buffer = std::span(storage).subspan(
      (2048 - reinterpret_cast<uintptr_t>(storage.data())) % 4096, kEchoWriteBytes);
  while (true) {
    const ssize_t count = recv(socket, buffer.data(), buffer.size(), MSG_WAITALL);
    if (count <= 0) return;
    use(buffer.first(count));
  }
}

int64_t Echo(std::span<const std::byte> tensor) {
  sockaddr_in local{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&local);
  socklen_t size = sizeof local;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int near = socket(AF_INET, SOCK_STREAM, 0);
  Require(bind(listener, address, size) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, address, &size) == 0 && connect(near, address, size) == 0,
          "the echo cannot connect");
  const int far = accept(listener, nullptr, nullptr);

  int64_t received = 0;
  {
    const std::jthread echoer([&] {
      ReceiveAll(far, [&](std::span<const std::byte> bytes) { SendAll(far, bytes); });
      shutdown(far, SHUT_WR);
    });
    const std::jthread sender([&] {
      for (size_t sent = 0; sent < kTensors * tensor.size(); sent += kEchoWriteBytes) {
        SendAll(near, tensor.subspan(sent % tensor.size(), kEchoWriteBytes));
      }
      shutdown(near, SHUT_WR);
    });
    ReceiveAll(near, [&](std::span<const std::byte> bytes) { received += std::ssize(bytes); });
  }
  for (const int descriptor : {listener, near, far}) close(descriptor);
  return 2 * received;
}

// Like the echo, it sends from memory and drops what it receives.
class Repeater final : public client::QuantizeSource, public client::ResultSink {
 public:
  Repeater(const char* preset, client::ByteSpan tensor) : preset_(preset), tensor_(tensor) {}

  int64_t bytes_moved() const { return kTensors * std::ssize(tensor_) + received_; }

  absl::StatusOr<std::optional<v1::QuantizeHeader>> Next() override {
    if (sent_++ == kTensors) return std::nullopt;
    v1::QuantizeHeader header;
    header.mutable_scheme()->set_preset(preset_);
    header.mutable_tensor()->set_dtype(v1::DATA_TYPE_BF16);
    for (const int64_t dimension : {std::ssize(tensor_) / (2 * kColumns), kColumns})
      header.mutable_tensor()->add_shape(dimension);
    return header;
  }
  absl::StatusOr<client::ByteSpan> Read(int64_t offset, std::span<std::byte> scratch) override {
    return tensor_.subspan(offset, scratch.size());
  }

  absl::Status Begin(const v1::ResultHeader& /*header*/) override { return absl::OkStatus(); }
  absl::Status Write(const client::Chunk& chunk) override {
    received_ += chunk.runs * chunk.run_bytes;
    return absl::OkStatus();
  }
  absl::Status End(const absl::Status& outcome) override { return outcome; }

 private:
  const char* preset_;
  client::ByteSpan tensor_;
  int sent_ = 0;
  int64_t received_ = 0;
};

int64_t Stream(const client::Client& client, const char* preset, client::ByteSpan tensor) {
  Repeater repeater(preset, tensor);
  const absl::Status status = client.QuantizeStream(repeater, repeater);
  Require(status.ok(), status.ToString());
  return repeater.bytes_moved();
}

struct Sample {
  Cost cost;
  double share = 1;  // Of the rate of the echo that ran just before.
};

template <typename Field>
double Median(std::vector<Sample> samples, Field field) {
  std::ranges::sort(samples, {}, field);
  return field(samples[samples.size() / 2]);
}

void PrintRow(const char* name, const std::vector<Sample>& samples) {
  const auto [least, most] = std::ranges::minmax(samples, {}, &Sample::share);
  absl::PrintF("%-11s %12.3f %12.3f %10.2f %8.2f %9.2f %6.2f to %.2f\n", name,
               Median(samples, [](const Sample& s) { return s.cost.server; }),
               Median(samples, [](const Sample& s) { return s.cost.client; }),
               Median(samples, [](const Sample& s) { return 1 / s.cost.cpu(); }),
               Median(samples, [](const Sample& s) { return 1 / s.cost.wall; }),
               Median(samples, [](const Sample& s) { return s.share; }), least.share, most.share);
}

void Run(int scale) {
  ServerProcess server;
  const pid_t pid = server.process().pid();
  const client::Client client = client::Client::Connect(server.address()).value();
  std::mt19937_64 random(1);
  const HostTensor tensor = NormalMatrix(DType::kBF16, scale * kRows, kColumns, random);
  Stream(client, kPresets[0], tensor.bytes);  // Warms both allocators.

  std::vector<Sample> echoes;
  std::array<std::vector<Sample>, kPresets.size()> streams;
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < kPresets.size(); ++i) {
      const Cost echo = Measure(pid, [&] { return Echo(tensor.bytes); });
      const Cost stream = Measure(pid, [&] { return Stream(client, kPresets[i], tensor.bytes); });
      echoes.push_back({{echo.cpu() / 2, echo.cpu() / 2, echo.wall}});
      streams[i].push_back({stream, echo.cpu() / stream.cpu()});
    }
  }

  absl::PrintF("One bf16 stream over loopback TCP. GB counts both directions; medians of %d runs.\n",
               kRounds);
  absl::PrintF("%-11s %12s %12s %10s %8s %9s %14s\n", "", "server s/GB", "client s/GB", "GB/CPU-s", "GB/s",
               "of echo", "range");
  PrintRow("TCP echo", echoes);
  for (size_t i = 0; i < kPresets.size(); ++i) PrintRow(kPresets[i], streams[i]);
  absl::PrintF("The echo's CPU time is shown split evenly. The aim is 0.80 of its GB per CPU-second.\n");
}

}  // namespace
}  // namespace quantd::test

int main(int argc, char** argv) try {
  int scale = 1;
  const bool scaled =
      argc == 3 && std::string_view(argv[1]) == "--scale" && absl::SimpleAtoi(argv[2], &scale);
  quantd::test::Require((argc == 1 || scaled) && scale > 0,
                        "the only option is --scale N, for N times the rows");
  quantd::wire::TuneProcess();
  quantd::test::Run(scale);
} catch (const std::exception& error) {
  absl::FPrintF(stderr, "stream_bench: %s\n", error.what());
  return 1;
}
