// The sending half of a stream.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <variant>

#include "absl/status/statusor.h"
#include "quantd/v1/quantize.pb.h"
#include "server/rpc/call.h"
#include "server/rpc/convert.h"
#include "server/rpc/frame_stream.h"
#include "server/scheduler/buffer.h"

namespace quantd::rpc {

// A tensor between its header and its trailer.
struct StreamedTensor {
  StreamedTensor(std::string name, absl::StatusOr<TensorToQuantize> accepted)
      : name(std::move(name)), accepted(std::move(accepted)) {}

  std::string name;
  absl::StatusOr<TensorToQuantize> accepted;
  // Set by the writer once no later slab can change the outcome, so that the reader can skip the rest.
  std::atomic<bool> settled = false;
};

// Some whole block rows of a tensor, with the memory to quantize them.
struct Slab {
  int64_t first_row = 0;
  std::optional<Buffer> input;
  std::shared_ptr<Buffer> output;  // gRPC holds it until the bytes have left.
  QuantizeJob job;
  std::future<absl::Status> done;
};

// Sends results in order from a thread of its own, as their slabs finish, so that receiving, quantizing and
// sending overlap. One thread calls Begin, any number of Add, and End, for each tensor.
class ResultWriter {
 public:
  ResultWriter(const Call& call, const FrameStream& stream);
  ~ResultWriter();

  // Each waits while the stream's window is full, which holds back a client that does not read its results.
  void Begin(std::shared_ptr<StreamedTensor> tensor);
  void Add(std::unique_ptr<Slab> submitted);
  // An error in the input outranks any in the values, which it may have caused.
  void End(absl::Status input_status);

  // Returns once every slab has finished and all that can be sent has been. False if some could not be.
  bool Finish();

 private:
  using Step = std::variant<std::shared_ptr<StreamedTensor>, std::unique_ptr<Slab>, absl::Status>;
  struct Queued {
    Step step;
    int64_t bytes = 0;
  };

  void Enqueue(Step step, int64_t bytes);
  void Run();

  void Send(std::shared_ptr<StreamedTensor> tensor);
  void Send(std::unique_ptr<Slab> slab);
  void Send(const absl::Status& input_status);
  void SendPart(const Slab& slab, size_t index);
  void Write(const grpc::ByteBuffer& frame);

  const Call& call_;
  const FrameStream& stream_;
  const int64_t window_bytes_;

  std::mutex mutex_;  // Guards the next three.
  std::deque<Queued> queue_;
  int64_t unsent_bytes_ = 0;
  bool closing_ = false;
  std::condition_variable has_work_;
  std::condition_variable has_room_;

  // Used by the writing thread alone.
  std::shared_ptr<StreamedTensor> tensor_;
  absl::Status value_status_;
  uint32_t crc_ = 0;
  bool broken_ = false;

  std::thread thread_;
};

}  // namespace quantd::rpc
