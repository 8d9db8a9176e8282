#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/base/errors.h"

namespace quantd {

// Something that the user should know before any work starts.
struct Finding {
  std::string_view
      reason;  // Programs branch on these, so they never change. docs/layer-configs.md lists them.
  std::string message;
  std::string remedy;
  std::string layer;  // The first that it concerns, if any.
  int64_t layers = 0;
  std::optional<Reason> blocks;  // If it stops an export, the reason of that error.
};

// The layers that one finding concerns, so that a fault in every expert is reported once.
class Tally {
 public:
  void Add(std::string_view layer) {
    if (count_++ == 0) first_ = layer;
  }

  bool empty() const { return count_ == 0; }

  // The message is `problem`, a colon, and the layers.
  Finding Report(std::string_view reason, const std::string& problem, std::string remedy) const {
    const std::string others = count_ > 1 ? " and " + std::to_string(count_ - 1) + " more" : "";
    return {reason, problem + ": " + Quote(first_) + others, std::move(remedy), first_, count_};
  }

 private:
  std::string first_;
  int64_t count_ = 0;
};

}  // namespace quantd
