#pragma once

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace quantd::client {

// Buffers to lend to gRPC, which gives each back from any thread once it is sent. A write returns only when
// its bytes have left, so one sender needs just a few, and they stay in the cache.
class BufferPool {
 public:
  struct Buffer {
    BufferPool* pool = nullptr;
    std::byte* bytes = nullptr;
    std::unique_ptr<std::byte[]> storage;
  };

  explicit BufferPool(size_t buffer_bytes) : buffer_bytes_(buffer_bytes) {}
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  // Waits until every buffer is back.
  ~BufferPool();

  // The bytes start in the middle of a page. On AMD processors the kernel's copy (rep movsb) is five to ten
  // times slower when its target lies 1 to 31 bytes further into a page than its source, and that is just
  // what gRPC's few bytes of framing do to data from the start of a page.
  Buffer* Take();

  // Takes a Buffer*. It has the signature of a slice's destructor.
  static void GiveBack(void* buffer);

 private:
  const size_t buffer_bytes_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Buffer>> all_;  // Guarded by mutex_.
  std::vector<Buffer*> free_;                 // Guarded by mutex_.
};

}  // namespace quantd::client
