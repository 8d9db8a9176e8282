#pragma once

#include <string>

namespace quantd {

// Holds back SIGTERM and SIGINT for WaitForStop. Threads inherit this, so call it before starting any.
void BlockStopSignals();

// Returns what asked for the stop.
std::string WaitForStop(bool watch_stdin);

// From now on SIGINT ends the process at once, so that Ctrl-C can cut a long drain short.
void LetInterruptKill();

}  // namespace quantd
