#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "server/scheduler/memory_budget.h"

namespace quantd {

// Uninitialized memory that counts against the budget for as long as it lives. It is aligned to a cache line.
class Buffer {
 public:
  // Aligned by hand, because glibc does not reuse freed blocks well for aligned_alloc.
  explicit Buffer(Reservation reservation)
      : reservation_(std::move(reservation)), memory_(new std::byte[reservation_.bytes() + kAlignment]) {}

  std::span<std::byte> bytes() const {
    const size_t padding = -reinterpret_cast<uintptr_t>(memory_.get()) % kAlignment;
    return {memory_.get() + padding, static_cast<size_t>(reservation_.bytes())};
  }

 private:
  static constexpr size_t kAlignment = 64;

  Reservation reservation_;
  std::unique_ptr<std::byte[]> memory_;
};

}  // namespace quantd
