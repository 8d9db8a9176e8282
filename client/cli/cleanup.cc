#include "client/cli/cleanup.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <vector>

namespace quantd::client {
namespace {

struct Registry {
  std::recursive_mutex mutex;
  std::vector<const std::function<void()>*> actions;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;  // Never destroyed: a signal can come during exit.
  return *registry;
}

[[noreturn]] void AwaitSignal(sigset_t signals) {
  int number = 0;
  while (sigwait(&signals, &number) != 0) {
  }
  // Never released, so other threads stop before they publish anything or report what the actions break.
  const auto lock = DeferSignals();
  const auto& actions = TheRegistry().actions;
  std::for_each(actions.rbegin(), actions.rend(), [](const auto* action) { (*action)(); });

  // Dying of the signal tells a calling shell to stop its script too.
  std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(number);
  std::_Exit(128 + number);  // The first process of a container survives its own signal.
}

}  // namespace

void CleanUpOnSignals() {
  // These two become errors of the write that caused them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Respects nohup.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(AwaitSignal, signals).detach();
}

std::unique_lock<std::recursive_mutex> DeferSignals() { return std::unique_lock(TheRegistry().mutex); }

Cleanup::Cleanup(std::function<void()> action) : action_(std::move(action)) {
  const auto lock = DeferSignals();
  TheRegistry().actions.push_back(&action_);
}

Cleanup::~Cleanup() {
  const auto lock = DeferSignals();
  std::erase(TheRegistry().actions, &action_);
  action_();
}

}  // namespace quantd::client
