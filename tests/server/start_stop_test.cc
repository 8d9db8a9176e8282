// Flags, addresses that are taken, and ways to stop.
#include <csignal>
#include <fstream>

#include "tests/server/served.h"

namespace quantd::test {
namespace {

using testing::HasSubstr;

// The output of a quantd that must not get as far as serving.
std::string FailureOf(int exit_status, std::vector<std::string> flags,
                      std::vector<std::string> environment = {}) {
  flags.insert(flags.begin(), ProgramPath("quantd"));
  environment.insert(environment.end(), {"QUANTD_LISTEN=127.0.0.1:0", "QUANTD_METRICS_LISTEN=off",
                                         "QUANTD_DEVICES=cpu", "QUANTD_EXIT_WHEN_STDIN_CLOSES=1"});
  Process quantd(flags, environment);
  quantd.CloseStdin();
  EXPECT_EQ(quantd.Wait(), exit_status) << quantd.Stderr();
  return quantd.Stderr();
}

TEST(ServerFlags, VariablesApplyAndFlagsOverrideThem) {
  const std::vector<std::string> environment = {"QUANTD_MEMORY_BUDGET=1.5Gi",
                                                "QUANTD_CPU_INSTRUCTIONS=baseline",
                                                "QUANTD_METRICS_LISTEN=off", "QUANTD_STREAM_WINDOW=auto"};
  Served plain({}, environment);
  EXPECT_EQ(plain.Info().memory_budget_bytes(), int64_t{3} << 29);
  EXPECT_THAT(plain.Info().devices(0).description(), HasSubstr("baseline"));
  EXPECT_EQ(plain.server().metrics_address(), "");

  Served overridden({"--memory-budget=20M", "--threads=1", "--stream-window=64KiB", "--log-level=debug"},
                    environment);
  EXPECT_EQ(overridden.Info().memory_budget_bytes(), 20'000'000);
  EXPECT_THAT(overridden.server().process().Stderr(), HasSubstr("debug GetServerInfo from"));
}

TEST(ServerFlags, BadValuesNameTheFlagAndWhatIsAllowed) {
  struct Case {
    std::string flag, variable, value, allowed;
  };
  for (const Case& bad :
       std::vector<Case>{{"--listen", "QUANTD_LISTEN", "127.0.0.1", "such as 127.0.0.1:50051"},
                         {"--listen", "QUANTD_LISTEN", "127.0.0.1:65536", "up to 65535"},
                         {"--metrics-listen", "QUANTD_METRICS_LISTEN", "unix:metrics", "HOST:PORT or off"},
                         {"--devices", "QUANTD_DEVICES", "tpu", "cpu, cuda and cuda:N"},
                         {"--threads", "QUANTD_THREADS", "-1", "0 to 4096"},
                         {"--cpu-instructions", "QUANTD_CPU_INSTRUCTIONS", "mmx", "baseline"},
                         {"--memory-budget", "QUANTD_MEMORY_BUDGET", "512", "from 8 MiB"},
                         {"--memory-budget", "QUANTD_MEMORY_BUDGET", "lots", "such as 64MiB"},
                         {"--stream-window", "QUANTD_STREAM_WINDOW", "2GiB", "to 1 GiB"},
                         {"--log-level", "QUANTD_LOG_LEVEL", "loud", "debug, info, warn or error"}}) {
    const auto explains = testing::AllOf(HasSubstr(bad.flag + " (" + bad.variable + ")"),
                                         HasSubstr('"' + bad.value + '"'), HasSubstr(bad.allowed));
    EXPECT_THAT(FailureOf(2, {bad.flag + "=" + bad.value}), explains);
    EXPECT_THAT(FailureOf(2, {}, {bad.variable + "=" + bad.value}), explains);
  }
  EXPECT_THAT(FailureOf(2, {"--no-such-flag"}), HasSubstr("--no-such-flag"));
  EXPECT_THAT(FailureOf(2, {}, {"QUANTD_EXIT_WHEN_STDIN_CLOSES=maybe"}),
              HasSubstr("--exit-when-stdin-closes"));
  EXPECT_THAT(FailureOf(2, {"--listen", "unix:" + std::string(200, 'x')}), HasSubstr("1 to 107 bytes"));
}

TEST(ServerFlags, WithoutAGpuAutoSaysWhyAndCudaFails) {
  const std::vector<std::string> no_gpu = {"CUDA_VISIBLE_DEVICES="};
  Served served({"--devices", "auto"}, no_gpu);
  EXPECT_EQ(served.Info().devices(0).id(), "cpu");
  EXPECT_THAT(served.Info().device_choice(),
              testing::ContainsRegex("chose the CPU.*: .*(driver|no CUDA backend)"));
  EXPECT_THAT(served.server().process().Stderr(), HasSubstr(served.Info().device_choice()));
  EXPECT_THAT(FailureOf(1, {"--devices", "cuda"}, no_gpu),
              testing::ContainsRegex("--devices: .*(driver|no CUDA backend)"));
}

TEST(ServerAddresses, TakenPortsAreRefusedByFlag) {
  Served first;
  for (const auto& [flag, address] :
       {std::pair<std::string, std::string>{"--listen", first.server().address()},
        {"--metrics-listen", first.server().metrics_address()}}) {
    EXPECT_THAT(FailureOf(1, {flag, address}),
                testing::AllOf(HasSubstr(flag), HasSubstr(address + ": the address is already in use")));
  }
  EXPECT_EQ(first.Info().devices_size(), 1);
}

TEST(ServerAddresses, AUnixSocketIsReplacedOnlyIfItsServerIsDead) {
  const TempDir folder;
  const std::vector<std::string> flags = {"--listen", "unix:" + (folder.path() / "socket").string()};
  {
    Served first(flags);
    EXPECT_THAT(FailureOf(1, flags), HasSubstr("already in use"));
    EXPECT_EQ(first.Info().devices_size(), 1);
    first.ExpectNoCleanStop();
  }
  ASSERT_TRUE(std::filesystem::is_socket(folder.path() / "socket"));
  EXPECT_EQ(Served(flags).Info().devices_size(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(ServerAddresses, ASocketsPathIsTakenLiterally) {
  const TempDir folder;
  const std::string path = folder.path() / "a%20b";
  ServerProcess server({"--listen", "unix:" + path});
  EXPECT_TRUE(std::filesystem::is_socket(path));
  EXPECT_EQ(server.Stop(), "");
}

TEST(ServerAddresses, AFileIsNeverReplacedByASocket) {
  const TempDir folder;
  const std::string path = folder.path() / "file";
  std::ofstream(path) << "kept";
  EXPECT_THAT(FailureOf(1, {"--listen", "unix:" + path}), HasSubstr("not a socket"));
  EXPECT_EQ(ReadFile(path), "kept");
  EXPECT_THAT(FailureOf(1, {"--listen", "unix:" + (folder.path() / "missing/socket").string()}),
              HasSubstr("No such file"));
}

// Sends `signal` in the middle of a tensor, and returns the frames that finish it.
Frames SignalDuring(StreamCall& call, const v1::QuantizeInput& input, Served& served, int signal) {
  EXPECT_TRUE(call.Write(Frames{HeaderFrame(input.header()), DataFrame(input.data().substr(0, 100))}));
  EXPECT_TRUE(Eventually([&] { return served.Info().memory_reserved_bytes() > 0; }));
  served.server().process().Signal(signal);
  served.server().AwaitLogged("stopping after ");
  return {DataFrame(input.data().substr(100))};
}

TEST(ServerStop, SigtermLetsAStreamFinishAndExitsWithZero) {
  Served served;
  std::mt19937_64 random(1);
  const HostTensor tensor = NormalMatrix(DType::kF32, 700, 1024, random);
  StreamCall call(served.stub());
  const Frames rest = SignalDuring(call, Input("w", "fp8wo", tensor), served, SIGTERM);
  const CallResult result = call.Finish(rest);
  EXPECT_THAT(result.status, IsSuccess());
  ExpectReferenceResult(result.tensors.at(0), "fp8wo", tensor);
}

TEST(ServerStop, ASecondInterruptCutsTheDrainShort) {
  Served served;
  served.ExpectNoCleanStop();
  StreamCall call(served.stub());
  SignalDuring(call, Input("w", "int8wo", Zeros(8, 64)), served, SIGINT);
  served.server().process().Signal(SIGINT);
  EXPECT_EQ(served.server().process().Wait(), 128 + SIGINT);
  EXPECT_EQ(call.Finish().status.code(), grpc::UNAVAILABLE);
}

TEST(ServerStop, TheEndOfStdinStopsItOnlyIfAsked) {
  const std::vector<std::string> not_asked = {"QUANTD_EXIT_WHEN_STDIN_CLOSES=0"};
  ServerProcess asked({"--exit-when-stdin-closes"}, not_asked);
  asked.process().CloseStdin();
  EXPECT_EQ(asked.AwaitLogged("stopping after "), "the end of stdin");
  EXPECT_EQ(asked.process().Wait(), 0);

  Served other({}, not_asked);
  other.server().process().CloseStdin();
  EXPECT_EQ(other.Info().devices_size(), 1);
  other.server().process().Signal(SIGTERM);
  EXPECT_EQ(other.server().AwaitLogged("stopping after "), "SIGTERM");
}

}  // namespace
}  // namespace quantd::test
