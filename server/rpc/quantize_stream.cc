// The receiving half of a stream: cuts each tensor's bytes into slabs and submits them as they fill.
#include "server/rpc/quantize_stream.h"

#include <algorithm>
#include <array>

#include "kernels/base/errors.h"
#include "proto/wire.h"
#include "server/rpc/convert.h"
#include "server/rpc/result_writer.h"

namespace quantd::rpc {
namespace {

// Large enough to hide the cost of a message and of a hand-over between threads; small enough to stay in
// cache.
constexpr int64_t kSlabBytes = int64_t{1} << 20;

constexpr std::array kDataPath = {static_cast<int>(v1::QuantizeStreamRequest::kDataFieldNumber)};

Layout SlabFrom(const Layout& tensor, int64_t first_row) {
  return tensor.WithRows(std::min(tensor.RowsPerSlab(kSlabBytes), tensor.rows() - first_row));
}

int64_t MemoryFor(const Layout& slab) { return slab.input_bytes() + slab.output_bytes(); }

class TensorReceiver {
 public:
  TensorReceiver(const Call& call, const FrameStream& stream) : call_(call), writer_(call, stream) {}

  void Begin(const v1::QuantizeHeader& header) {
    End();
    tensor_ = std::make_shared<StreamedTensor>(header.tensor().name(), Accept(header));
    received_bytes_ = 0;
    writer_.Begin(tensor_);
  }

  absl::Status Receive(wire::Payload& data) {
    if (tensor_ == nullptr) {
      return Error(Reason::kProtocolError,
                   "data arrived outside a tensor; each tensor must start with a header");
    }
    while (data.size() > 0 && WantsData()) {
      if (slab_ == nullptr) QUANTD_RETURN_IF_ERROR(StartSlab());
      const std::span<std::byte> room =
          slab_->input->bytes().subspan(received_bytes_ - slab_->first_row * layout().input_row_bytes());
      const size_t count = data.Read(room);
      received_bytes_ += static_cast<int64_t>(count);
      if (count == room.size()) SubmitSlab();
    }
    received_bytes_ += static_cast<int64_t>(data.size());
    return absl::OkStatus();
  }

  // False if no tensor was open.
  bool End() {
    if (tensor_ == nullptr) return false;
    slab_.reset();
    writer_.End(tensor_->accepted.ok() ? CheckByteCount(layout(), received_bytes_)
                                       : tensor_->accepted.status());
    tensor_.reset();
    return true;
  }

  // Ends the input and waits for the results to leave. False if the call broke first.
  bool Finish() {
    End();
    return writer_.Finish();
  }

 private:
  const Layout& layout() const { return tensor_->accepted->layout; }

  absl::StatusOr<TensorToQuantize> Accept(const v1::QuantizeHeader& header) const {
    absl::StatusOr<TensorToQuantize> tensor = FromProto(header);
    if (!tensor.ok()) return tensor;
    const absl::Status fits = call_.server.budget.CheckFits(MemoryFor(SlabFrom(tensor->layout, 0)));
    if (!fits.ok()) return WithContext("one row of its blocks is too large", fits);
    return tensor;
  }

  bool WantsData() const {
    return tensor_->accepted.ok() && !tensor_->settled && received_bytes_ < layout().input_bytes();
  }

  // Waiting here cannot deadlock: every other slab of this stream is already on its way out.
  absl::Status StartSlab() {
    const int64_t first_row = received_bytes_ / layout().input_row_bytes();
    Layout rows = SlabFrom(layout(), first_row);
    absl::StatusOr<Reservation> memory = call_.server.budget.Reserve(MemoryFor(rows), call_.cancelled);
    if (!memory.ok()) return memory.status();
    Buffer input(memory->Split(rows.input_bytes()));
    auto output = std::make_shared<Buffer>(*std::move(memory));
    QuantizeJob job{std::move(rows), input.bytes().data()};
    job.PlacePartsAt(output->bytes().data());
    slab_ = std::make_unique<Slab>(Slab{first_row, std::move(input), std::move(output), std::move(job)});
    return absl::OkStatus();
  }

  void SubmitSlab() {
    slab_->done = call_.server.scheduler.Submit({&slab_->job});
    writer_.Add(std::move(slab_));
  }

  const Call& call_;
  ResultWriter writer_;
  std::shared_ptr<StreamedTensor> tensor_;
  std::unique_ptr<Slab> slab_;  // The one being filled.
  int64_t received_bytes_ = 0;
};

absl::Status Dispatch(grpc::ByteBuffer& bytes, TensorReceiver& receiver) {
  v1::QuantizeStreamRequest frame;
  wire::Payload data;
  if (!wire::DecodeWithPayload(bytes, kDataPath, frame, data)) {
    return Error(Reason::kProtocolError, "a frame is not a valid QuantizeStreamRequest");
  }
  QUANTD_RETURN_IF_ERROR(RefuseUnknownFields(frame));
  if (frame.has_header()) {
    receiver.Begin(frame.header());
    return absl::OkStatus();
  }
  if (frame.has_data()) return receiver.Receive(data);
  if (!frame.has_end()) return Error(Reason::kProtocolError, "a frame must hold a header, data or an end");
  return receiver.End() ? absl::OkStatus() : Error(Reason::kProtocolError, "an end arrived outside a tensor");
}

}  // namespace

absl::Status QuantizeStream(const Call& call, const FrameStream& stream) {
  TensorReceiver receiver(call, stream);
  for (grpc::ByteBuffer bytes; stream.read(bytes); bytes.Clear())
    QUANTD_RETURN_IF_ERROR(Dispatch(bytes, receiver));
  // A read fails alike at the end of the input and when the call breaks, and `cancelled` may lag behind it.
  if (!call.cancelled() && receiver.Finish() && !call.cancelled()) return absl::OkStatus();
  return absl::CancelledError("the client cancelled or went away, or gRPC refused a frame as too large");
}

}  // namespace quantd::rpc
