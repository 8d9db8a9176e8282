#include "server/runtime/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

constexpr int kUsageExitStatus = 2;
constexpr int64_t kMiB = int64_t{1} << 20;

absl::Status Invalid(const std::string& text, std::string_view expected) {
  return absl::InvalidArgumentError(absl::StrFormat("%s is not %s", Quote(text), expected));
}

// Takes Kubernetes' spellings too, where "Mi" is 2^20 and "M" is 10^6.
absl::StatusOr<int64_t> ParseSize(const std::string& text, int64_t least, int64_t most) {
  static const std::map<std::string, double> kUnits = {{"", 1},        {"k", 1e3},     {"m", 1e6},
                                                       {"g", 1e9},     {"t", 1e12},    {"ki", 0x1p10},
                                                       {"mi", 0x1p20}, {"gi", 0x1p30}, {"ti", 0x1p40}};
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  std::string unit = absl::AsciiStrToLower(text.substr(digits));
  if (unit.ends_with('b')) unit.pop_back();
  double amount = 0;
  if (kUnits.contains(unit) && absl::SimpleAtod(text.substr(0, digits), &amount)) {
    const double bytes = amount * kUnits.at(unit);
    if (bytes >= static_cast<double>(least) && bytes <= static_cast<double>(most))
      return static_cast<int64_t>(bytes);
  }
  return Invalid(
      text, absl::StrFormat("a size from %s to %s, such as 64MiB", FormatBytes(least), FormatBytes(most)));
}

absl::StatusOr<int64_t> ParseWindow(const std::string& text) {
  return text == "auto" ? 0 : ParseSize(text, kMiB / 16, 1024 * kMiB);
}

absl::StatusOr<int> ParseThreads(const std::string& text) {
  int threads = 0;
  if (absl::SimpleAtoi(text, &threads) && threads >= 0 && threads <= 4096) return threads;
  return Invalid(text, "a number from 0 to 4096");
}

absl::StatusOr<std::string> ParseInstructionSet(const std::string& text) {
  const std::vector<std::string> supported = SupportedInstructionSets();
  if (text == "auto") return supported.front();
  if (std::ranges::count(supported, text) > 0) return text;
  return Invalid(text, "auto or one that this processor runs: " + absl::StrJoin(supported, ", "));
}

absl::StatusOr<LogLevel> ParseLogLevel(const std::string& text) {
  static const std::map<std::string, LogLevel> kLevels = {{"debug", LogLevel::kDebug},
                                                          {"info", LogLevel::kInfo},
                                                          {"warn", LogLevel::kWarn},
                                                          {"warning", LogLevel::kWarn},
                                                          {"error", LogLevel::kError}};
  const auto level = kLevels.find(absl::AsciiStrToLower(text));
  if (level != kLevels.end()) return level->second;
  return Invalid(text, "debug, info, warn or error");
}

absl::StatusOr<std::optional<ListenAddress>> ParseMetricsAddress(const std::string& text) {
  if (text == "off") return std::optional<ListenAddress>();
  absl::StatusOr<ListenAddress> address = ListenAddress::Parse(text);
  if (address.ok() && address->is_unix()) return Invalid(text, "HOST:PORT or off");
  return address;
}

// Declares flags, each with its variable, and turns their text into values by our own parsers: CLI11's checks
// would pass over a variable with a bad value in silence.
class FlagSet {
 public:
  explicit FlagSet(CLI::App& app) : app_(app) {}

  template <class Value, class Parser>
  CLI::Option* Add(const std::string& name, const char* form, const char* default_text, const char* help,
                   Value& value, Parser parse) {
    const std::string variable =
        "QUANTD" + absl::AsciiStrToUpper(absl::StrReplaceAll(name.substr(1), {{"-", "_"}}));
    CLI::Option* option = app_.add_option(name)->description(help)->type_name(form)->envname(variable);
    option->default_str(default_text)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    parsers_.emplace_back([=, &value] {
      auto parsed = parse(option->empty() ? default_text : option->results().back());
      if (!parsed.ok()) return WithContext(name + " (" + variable + ")", parsed.status());
      value = *std::move(parsed);
      return absl::OkStatus();
    });
    return option;
  }

  absl::Status ParseValues() const {
    for (const auto& parser : parsers_) QUANTD_RETURN_IF_ERROR(parser());
    return absl::OkStatus();
  }

 private:
  CLI::App& app_;
  std::vector<std::function<absl::Status()>> parsers_;
};

int UsageError(const std::string& message) {
  absl::FPrintF(stderr, "quantd: %s (see --help)\n", message);
  return kUsageExitStatus;
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  CLI::App app("Quantizes tensors over gRPC, on GPUs or the CPU.", "quantd");
  app.set_version_flag("--version", absl::StrFormat("quantd %s (backends: cpu%s)", QUANTD_VERSION,
                                                    BuiltWithCuda() ? ", cuda" : ""));
  Flags flags;
  FlagSet set(app);
  set.Add("--listen", "HOST:PORT|unix:PATH", "127.0.0.1:50051",
          "Where to serve gRPC; port 0 picks a free one", flags.listen, ListenAddress::Parse);
  const CLI::Option* metrics =
      set.Add("--metrics-listen", "HOST:PORT|off", "127.0.0.1:9464", "Where to serve Prometheus metrics",
              flags.metrics_listen, ParseMetricsAddress);
  set.Add("--devices", "LIST", "auto",
          "auto (the GPUs, else the CPU), or any of cpu, cuda and cuda:N, with commas", flags.devices,
          DeviceSelection::Parse);
  set.Add("--threads", "N", "0", "Threads of the CPU backend; 0 is one for each core", flags.cpu.threads,
          ParseThreads);
  set.Add("--cpu-instructions", "SET", "auto", "auto (the best), avx512, avx2, neon or baseline",
          flags.cpu.instruction_set, ParseInstructionSet);
  set.Add("--memory-budget", "SIZE", "512MiB", "The most host memory for tensors in flight",
          flags.memory_budget_bytes,
          [](const std::string& text) { return ParseSize(text, 8 * kMiB, kMaxTensorBytes); });
  set.Add("--stream-window", "SIZE|auto", "4MiB", "Each stream's HTTP/2 window; raise it for distant clients",
          flags.stream_window_bytes, ParseWindow);
  set.Add("--log-level", "LEVEL", "info", "debug, info, warn or error", flags.log_level, ParseLogLevel);
  app.add_flag("--exit-when-stdin-closes", flags.exit_when_stdin_closes,
               "Stop at the end of standard input, so as not to outlive a parent")
      ->envname("QUANTD_EXIT_WHEN_STDIN_CLOSES");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return UsageError(error.what());
  }
  if (const absl::Status status = set.ParseValues(); !status.ok())
    return UsageError(std::string(status.message()));
  flags.metrics_listen_given = !metrics->empty();
  return flags;
}

}  // namespace quantd
