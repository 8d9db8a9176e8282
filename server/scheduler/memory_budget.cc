#include "server/scheduler/memory_budget.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {

// gRPC's synchronous API has no callback for cancellation, so waiters look for it.
constexpr std::chrono::milliseconds kCancellationPoll{50};

Reservation::Reservation(Reservation&& other) noexcept
    : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  Reservation taken(std::move(other));
  std::swap(budget_, taken.budget_);
  std::swap(bytes_, taken.bytes_);
  return *this;
}

Reservation::~Reservation() {
  if (bytes_ > 0) budget_->Release(bytes_);
}

Reservation Reservation::Split(int64_t bytes) {
  bytes_ -= bytes;
  return {budget_, bytes};
}

absl::Status MemoryBudget::CheckFits(int64_t bytes) const {
  if (bytes <= capacity_) return absl::OkStatus();
  return Error(Reason::kExceedsMemoryBudget,
               absl::StrFormat("%s must be in memory at once, but the server's --memory-budget is %s",
                               FormatBytes(bytes), FormatBytes(capacity_)));
}

absl::StatusOr<Reservation> MemoryBudget::Reserve(int64_t bytes, const std::function<bool()>& cancelled) {
  QUANTD_RETURN_IF_ERROR(CheckFits(bytes));
  std::unique_lock lock(mutex_);
  const auto place = waiting_.insert(waiting_.end(), bytes);
  const auto served = [&] { return place == waiting_.begin() && reserved_ + bytes <= capacity_; };
  bool gave_up = false;
  while (!gave_up && !changed_.wait_for(lock, kCancellationPoll, served)) {
    lock.unlock();
    gave_up = cancelled();
    lock.lock();
  }
  waiting_.erase(place);
  changed_.notify_all();
  if (gave_up) return absl::CancelledError("the call ended while it waited for memory");
  reserved_ += bytes;
  return Reservation(this, bytes);
}

void MemoryBudget::Release(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  reserved_ -= bytes;
  changed_.notify_all();
}

int64_t MemoryBudget::reserved_bytes() const {
  const std::lock_guard lock(mutex_);
  return reserved_;
}

int64_t MemoryBudget::waiters() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(waiting_);
}

}  // namespace quantd
