// The planning calls. Each uses its streaming form, so that no model is too large for a message.
#include <grpcpp/support/proto_buffer_reader.h>

#include <utility>

#include "absl/strings/str_format.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"

namespace quantd::client {
namespace {

using google::protobuf::RepeatedPtrField;

constexpr size_t kPieceBytes = size_t{512} << 10;

size_t BytesOf(const std::string& item) { return item.size(); }
size_t BytesOf(const google::protobuf::MessageLite& item) { return item.ByteSizeLong(); }

// Moves one of the request's lists into pieces of its own. False if the call has ended.
template <class StreamRequest, class Request, class Item>
bool SendList(Request& request, RepeatedPtrField<Item>* (Request::*list)(), StreamCall& call) {
  RepeatedPtrField<Item> items;
  items.Swap((request.*list)());
  StreamRequest message;
  size_t bytes = 0;
  for (Item& item : items) {
    bytes += BytesOf(item) + 4;  // With its tag and length.
    *(message.mutable_piece()->*list)()->Add() = std::move(item);
    if (bytes < kPieceBytes) continue;
    if (!call.Write(message)) return false;
    message.Clear();
    bytes = 0;
  }
  return bytes == 0 || call.Write(message);
}

absl::Status ReceivePieces(StreamCall& call, google::protobuf::MessageLite& whole) {
  for (grpc::ByteBuffer frame; call.Read(frame); frame.Clear()) {
    grpc::ProtoBufferReader reader(&frame);
    if (!whole.MergeFromBoundedZeroCopyStream(&reader, static_cast<int>(frame.Length()))) {
      return BadReply("a piece of the plan does not parse");
    }
  }
  return absl::OkStatus();
}

// `lists` are the request's fields that can be long.
template <class StreamRequest, class StreamResponse, class Request, class... Items>
absl::StatusOr<StreamResponse> CallInPieces(const Connection& connection, const char* method, Request request,
                                            RepeatedPtrField<Items>* (Request::*... lists)()) {
  QUANTD_ASSIGN(const auto call, StreamCall::Start(connection, method));
  if ((SendList<StreamRequest>(request, lists, *call) && ...)) {
    StreamRequest rest;
    *rest.mutable_piece() = std::move(request);
    if (call->Write(rest)) call->WritesDone();
  }
  StreamResponse whole;
  const absl::Status received = ReceivePieces(*call, whole);
  if (!received.ok()) call->Abort();
  const absl::Status ending = call->Finish();
  QUANTD_TRY(received);
  QUANTD_TRY(ending);
  return whole;
}

absl::Status CheckCount(int received, int expected, const char* noun) {
  if (received == expected) return absl::OkStatus();
  return BadReply(absl::StrFormat("the plan has %d %s instead of %d", received, noun, expected));
}

}  // namespace

absl::StatusOr<v1::PlanCheckpointResponse> Client::PlanCheckpoint(v1::PlanCheckpointRequest request) const {
  const int tensors = request.tensors_size();
  QUANTD_ASSIGN(auto reply, (CallInPieces<v1::PlanCheckpointStreamRequest, v1::PlanCheckpointStreamResponse>(
                                *connection_, "/quantd.v1.QuantdService/PlanCheckpointStream",
                                std::move(request), &v1::PlanCheckpointRequest::mutable_tensors)));
  QUANTD_TRY(CheckCount(reply.piece().tensors_size(), tensors, "tensors"));
  return std::move(*reply.mutable_piece());
}

absl::StatusOr<v1::ResolveLayersResponse> Client::ResolveLayers(v1::ResolveLayersRequest request) const {
  const int modules = request.modules_size();
  QUANTD_ASSIGN(auto reply, (CallInPieces<v1::ResolveLayersStreamRequest, v1::ResolveLayersStreamResponse>(
                                *connection_, "/quantd.v1.QuantdService/ResolveLayersStream",
                                std::move(request), &v1::ResolveLayersRequest::mutable_modules)));
  QUANTD_TRY(CheckCount(reply.piece().layers_size(), modules, "layers"));
  return std::move(*reply.mutable_piece());
}

absl::StatusOr<v1::PlanEmbeddingsResponse> Client::PlanEmbeddings(v1::PlanEmbeddingsRequest request) const {
  const int tensors = request.tensors_size();
  QUANTD_ASSIGN(auto reply, (CallInPieces<v1::PlanEmbeddingsStreamRequest, v1::PlanEmbeddingsStreamResponse>(
                                *connection_, "/quantd.v1.QuantdService/PlanEmbeddingsStream",
                                std::move(request), &v1::PlanEmbeddingsRequest::mutable_tensors,
                                &v1::PlanEmbeddingsRequest::mutable_state_dict_keys)));
  QUANTD_TRY(CheckCount(reply.piece().tables_size(), tensors, "tables"));
  return std::move(*reply.mutable_piece());
}

}  // namespace quantd::client
