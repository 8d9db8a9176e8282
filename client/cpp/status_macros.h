// Early returns for the client's own sources. No public header includes this.
#pragma once

#include <utility>

#include "absl/status/status.h"

#define QUANTD_TRY(expression)                                              \
  do {                                                                      \
    if (absl::Status status_ = (expression); !status_.ok()) return status_; \
  } while (false)

// Declares or assigns `target` with the value of a StatusOr, or returns its error.
#define QUANTD_ASSIGN(target, expression) \
  QUANTD_ASSIGN_VIA(QUANTD_JOIN(result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define QUANTD_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                         \
  if (!result.ok()) return result.status();           \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define QUANTD_JOIN(a, b) QUANTD_JOIN_EXPANDED(a, b)
#define QUANTD_JOIN_EXPANDED(a, b) a##b
