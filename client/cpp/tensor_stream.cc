// The streams of a Client: a thread sends while the caller's receives.
#include <array>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "client/cpp/buffer_pool.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/errors.h"
#include "client/cpp/result_checker.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"
#include "proto/wire.h"

namespace quantd::client {
namespace {

// Not whole pages, so that the pieces of a caller's memory start all over the page: see BufferPool::Take.
constexpr int64_t kPieceBytes = (int64_t{1} << 20) - (9 * 64);

// All streams number their frames alike, so these stand for the others wherever a frame holds no input
// header.
using DataFrame = v1::QuantizeStreamRequest;
using ReplyFrame = v1::MeasureStreamResponse;

constexpr std::array<int, 1> kRequestData = {DataFrame::kDataFieldNumber};
constexpr std::array<int, 2> kChunkData = {ReplyFrame::kChunkFieldNumber, v1::ResultChunk::kDataFieldNumber};

struct EncodedHeader {
  v1::TensorSpec tensor;
  grpc::ByteBuffer frame;
};
using NextHeader = std::function<absl::StatusOr<std::optional<EncodedHeader>>()>;

class Exchange {
 public:
  Exchange(StreamCall& call, BufferPool& pool, NextHeader next, DataSource& source, ResultSink& sink)
      : call_(call), pool_(pool), next_(std::move(next)), source_(source), checker_(sink) {}

  absl::Status Run(std::stop_token stop) {
    {
      const std::stop_callback on_stop(
          std::move(stop), [this] { AbortIfError(absl::CancelledError("the call was cancelled")); });
      const std::jthread sender([this] { AbortIfError(SendAll()); });
      AbortIfError(ReceiveAll());
    }
    const absl::Status ending = call_.Finish();
    QUANTD_TRY(first_error_);
    QUANTD_TRY(ending);
    if (!sent_all_) return BadReply("it ended before all tensors were sent");
    return checker_.Finish();
  }

 private:
  void AbortIfError(const absl::Status& status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    first_error_.Update(status);
    call_.Abort();
  }

  // A failed write is no error here: the call has ended, and its status says why.
  absl::Status SendAll() {
    while (true) {
      QUANTD_ASSIGN(const std::optional<EncodedHeader> header, next_());
      if (!header) break;
      QUANTD_ASSIGN(const bool sent, SendTensor(*header));
      if (!sent) return absl::OkStatus();
    }
    sent_all_ = true;
    call_.WritesDone();
    return absl::OkStatus();
  }

  absl::StatusOr<bool> SendTensor(const EncodedHeader& header) {
    // A tensor without a valid size goes without data, for the server to refuse it like any other.
    const int64_t bytes = source_.QuantizedBytes().value_or(DataBytes(header.tensor).value_or(0));
    checker_.Expect(header.tensor.name());
    if (!call_.Write(header.frame)) return false;

    DataFrame frame;
    for (int64_t offset = 0; offset < bytes; offset += kPieceBytes) {
      QUANTD_ASSIGN(grpc::Slice piece, ReadPiece(offset, std::min(kPieceBytes, bytes - offset)));
      if (!call_.Write(wire::EncodeWithPayload(frame, kRequestData, std::move(piece)))) return false;
    }
    // Without this the result would wait for the next tensor, which a lazy source may be slow to give.
    frame.mutable_end();
    return call_.Write(frame);
  }

  // The slice holds a buffer even if the source lent its own memory, so that the pool knows when gRPC has
  // done with either.
  absl::StatusOr<grpc::Slice> ReadPiece(int64_t offset, size_t size) {
    BufferPool::Buffer* buffer = pool_.Take();
    absl::StatusOr<ByteSpan> piece = source_.Read(offset, {buffer->bytes, size});
    if (piece.ok() && piece->size() != size) {
      piece = absl::InvalidArgumentError(
          absl::StrFormat("the source gave %d bytes when asked for %d", piece->size(), size));
    }
    if (!piece.ok()) {
      BufferPool::GiveBack(buffer);
      return piece.status();
    }
    return grpc::Slice(const_cast<std::byte*>(piece->data()), size, &BufferPool::GiveBack, buffer);
  }

  absl::Status ReceiveAll() {
    grpc::ByteBuffer message;
    while (call_.Read(message)) {
      ReplyFrame frame;
      wire::Payload data;
      if (!wire::DecodeWithPayload(message, kChunkData, frame, data))
        return BadReply("a frame does not parse");
      QUANTD_TRY(checker_.Accept(frame, data.pieces()));
    }
    return absl::OkStatus();
  }

  StreamCall& call_;
  BufferPool& pool_;
  NextHeader next_;
  DataSource& source_;
  ResultChecker checker_;
  bool sent_all_ = false;

  std::mutex mutex_;
  absl::Status first_error_;  // Guarded by mutex_ while the sender runs.
};

template <class Frame, class Header>
absl::Status RunStream(const Connection& connection, const char* method, Source<Header>& source,
                       ResultSink& sink, std::stop_token stop) {
  static_assert(int{Frame::kDataFieldNumber} == DataFrame::kDataFieldNumber &&
                int{Frame::kEndFieldNumber} == DataFrame::kEndFieldNumber);
  const auto next = [&source]() -> absl::StatusOr<std::optional<EncodedHeader>> {
    QUANTD_ASSIGN(std::optional<Header> header, source.Next());
    if (!header) return std::nullopt;
    Frame frame;
    *frame.mutable_header() = *std::move(header);
    return EncodedHeader{frame.header().tensor(), wire::Encode(frame)};
  };
  BufferPool pool(kPieceBytes);  // Outlives the call, whose end frees the last slices.
  QUANTD_ASSIGN(const auto call, StreamCall::Start(connection, method));
  return Exchange(*call, pool, next, source, sink).Run(std::move(stop));
}

}  // namespace

absl::Status Client::QuantizeStream(TensorSource& source, ResultSink& sink, std::stop_token stop) const {
  return RunStream<v1::QuantizeStreamRequest>(*connection_, "/quantd.v1.QuantdService/QuantizeStream", source,
                                              sink, std::move(stop));
}

absl::Status Client::DequantizeStream(DequantizeSource& source, ResultSink& sink,
                                      std::stop_token stop) const {
  return RunStream<v1::DequantizeStreamRequest>(*connection_, "/quantd.v1.QuantdService/DequantizeStream",
                                                source, sink, std::move(stop));
}

absl::Status Client::MeasureStream(MeasureSource& source, ResultSink& sink, std::stop_token stop) const {
  return RunStream<v1::MeasureStreamRequest>(*connection_, "/quantd.v1.QuantdService/MeasureStream", source,
                                             sink, std::move(stop));
}

}  // namespace quantd::client
