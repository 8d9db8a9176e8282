#include "client/cpp/buffer_pool.h"

#include <cstdint>

namespace quantd::client {
namespace {

constexpr size_t kPageBytes = 4096;

}  // namespace

BufferPool::~BufferPool() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [this] { return free_.size() == all_.size(); });
}

BufferPool::Buffer* BufferPool::Take() {
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    Buffer& buffer = *all_.emplace_back(std::make_unique<Buffer>());
    buffer.pool = this;
    buffer.storage = std::make_unique_for_overwrite<std::byte[]>(buffer_bytes_ + kPageBytes);
    const auto address = reinterpret_cast<uintptr_t>(buffer.storage.get());
    buffer.bytes = buffer.storage.get() + ((kPageBytes / 2 - address) % kPageBytes);
    return &buffer;
  }
  Buffer* buffer = free_.back();
  free_.pop_back();
  return buffer;
}

void BufferPool::GiveBack(void* buffer) {
  auto* returned = static_cast<Buffer*>(buffer);
  BufferPool& pool = *returned->pool;
  const std::lock_guard lock(pool.mutex_);
  pool.free_.push_back(returned);
  pool.returned_.notify_one();  // Under the lock, since the pool may be destroyed right after.
}

}  // namespace quantd::client
