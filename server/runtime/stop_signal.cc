#include "server/runtime/stop_signal.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/cleanup/cleanup.h"

namespace quantd {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

}  // namespace

void BlockStopSignals() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

std::string WaitForStop(bool watch_stdin) {
  const sigset_t signals = StopSignals();
  const int signal_file = signalfd(-1, &signals, SFD_CLOEXEC);
  const absl::Cleanup closer = [signal_file] { close(signal_file); };
  std::array files = {pollfd{signal_file, POLLIN}, pollfd{watch_stdin ? STDIN_FILENO : -1, POLLIN}};
  while (true) {
    if (poll(files.data(), files.size(), -1) <= 0) continue;
    signalfd_siginfo signal{};
    if (files[0].revents != 0 && read(signal_file, &signal, sizeof signal) > 0) {
      return signal.ssi_signo == SIGTERM ? "SIGTERM" : "SIGINT";
    }
    std::array<char, 256> ignored{};
    if (files[1].revents != 0 && read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0)
      return "the end of stdin";
  }
}

void LetInterruptKill() {
  sigset_t signals = StopSignals();
  sigdelset(&signals, SIGTERM);
  std::signal(SIGINT, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace quantd
