#include "client/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "absl/strings/str_format.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int kMaxBarColumns = 40;
constexpr int kMinBarColumns = 8;

bool StderrIsTerminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

int TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void ReplaceLine(const std::string& line) { absl::FPrintF(stderr, "\r%s\x1b[K", line); }

std::string FormatClock(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(seconds));
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

std::string FormatDuration(double seconds) {
  return seconds < 60 ? absl::StrFormat("%.*f s", seconds < 1 ? 2 : 1, seconds) : FormatClock(seconds);
}

ProgressBar::ProgressBar(int64_t total_bytes)
    : total_bytes_(total_bytes), visible_(StderrIsTerminal()), erase_([this] {
        if (visible_) ReplaceLine("");
      }) {
  if (visible_) painter_ = std::jthread([this](const std::stop_token& stop) { DrawUntil(stop); });
}

void ProgressBar::DrawUntil(const std::stop_token& stop) const {
  std::mutex mutex;
  std::condition_variable_any never_notified;
  std::unique_lock lock(mutex);
  while (!never_notified.wait_for(lock, stop, kRedrawInterval, [&] { return stop.stop_requested(); })) {
    const auto not_after_erasing = DeferSignals();
    ReplaceLine(Line(TerminalColumns() - 1));  // A line that wrapped could not be redrawn.
  }
}

std::string ProgressBar::Line(int columns) const {
  const auto done = static_cast<double>(done_bytes_.load(std::memory_order_relaxed));
  const auto total = static_cast<double>(total_bytes_);
  const double fraction = done < total ? done / total : 1;
  const double rate = done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  std::string outlook = "finishing";
  if (done < total) outlook = done > 0 ? FormatClock((total - done) / rate) + " left" : "starting";

  // Fixed widths keep the bar from jumping.
  std::string line =
      absl::StrFormat("%3d%% of %s  %10s/s  %-12s", static_cast<int>(fraction * 100),
                      FormatBytes(total_bytes_), FormatBytes(static_cast<int64_t>(rate)), outlook);
  const int width = std::min(columns - static_cast<int>(line.size()) - 3, kMaxBarColumns);
  if (width >= kMinBarColumns) {
    line = absl::StrFormat("[%-*s] %s", width, std::string(static_cast<size_t>(fraction * width), '#'), line);
  }
  return line.substr(0, columns);
}

}  // namespace quantd::client
