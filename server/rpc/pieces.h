// A call whose request and reply travel whole, or as streams of pieces that merge into the same two messages.
#pragma once

#include <google/protobuf/arena.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "proto/wire.h"
#include "server/rpc/convert.h"
#include "server/rpc/frame_stream.h"
#include "server/rpc/plan_convert.h"
#include "server/rpc/request_bytes.h"

namespace quantd::rpc {

inline constexpr int64_t kMaxPlanEntries = 2'000'000;
inline constexpr int64_t kMaxPlanRequestBytes = int64_t{256} << 20;

// Where a handler puts its reply, an item at a time.
template <class Response>
class Reply {
 public:
  // `make_room` deals with the piece once it would outgrow `capacity`, and returns the next.
  Reply(Response* piece, size_t capacity, std::function<absl::StatusOr<Response*>()> make_room)
      : piece_(piece), capacity_(capacity), make_room_(std::move(make_room)) {}

  // The piece to which to add an item of about this size.
  absl::StatusOr<Response*> RoomFor(size_t bytes) {
    if (bytes_ > 0 && bytes_ + bytes > capacity_) {
      QUANTD_ASSIGN_OR_RETURN(piece_, make_room_());
      bytes_ = 0;
    }
    bytes_ += bytes;
    return piece_;
  }

  // For small items, whose size is known only once they are built in place: a piece may overshoot by one.
  absl::StatusOr<Response*> Room() { return RoomFor(0); }
  void Added(const google::protobuf::MessageLite& item) { bytes_ += item.ByteSizeLong(); }

 private:
  Response* piece_;
  size_t bytes_ = 0;
  const size_t capacity_;
  const std::function<absl::StatusOr<Response*>()> make_room_;
};

// Calls add(piece, some) for the whole list, a part at a time.
template <class Response, class List, class Add>
absl::Status AddList(const List& list, Reply<Response>& reply, Add add) {
  constexpr size_t kMostBytes = size_t{512} << 10;
  for (std::span rest(list); !rest.empty();) {
    const std::span some = rest.first(std::min(rest.size(), kMostBytes / sizeof(rest[0])));
    QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.RoomFor(some.size_bytes()));
    add(*piece, some);
    rest = rest.subspan(some.size());
  }
  return absl::OkStatus();
}

template <class Response>
absl::Status AddFindings(const std::vector<Finding>& findings, Reply<Response>& reply) {
  for (const Finding& finding : findings) {
    v1::Finding proto = ToProto(finding);
    QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.RoomFor(proto.ByteSizeLong()));
    *piece->add_findings() = std::move(proto);
  }
  return absl::OkStatus();
}

// A Method has the types Request, Response, StreamRequest and StreamResponse, its kName, Entries(request) to
// count a request's lists, and Run(request, reply).

inline absl::Status CheckPlanRequestSize(int64_t entries, int64_t bytes) {
  if (entries <= kMaxPlanEntries && bytes <= kMaxPlanRequestBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               absl::StrFormat("a request is limited to %d tensors, modules and other entries, and to %s",
                               kMaxPlanEntries, FormatBytes(kMaxPlanRequestBytes)));
}

template <class Method>
absl::Status ServeWhole(const Method& method, const typename Method::Request& request,
                        typename Method::Response& response) {
  QUANTD_RETURN_IF_ERROR(CheckPlanRequestSize(Method::Entries(request), 0));
  const auto too_large = [] {
    return Error(Reason::kReplyTooLarge, absl::StrFormat("the reply exceeds %s; use %sStream",
                                                         FormatBytes(wire::kMaxReplyBytes), Method::kName));
  };
  Reply<typename Method::Response> reply(&response, wire::kMaxReplyBytes, too_large);
  QUANTD_RETURN_IF_ERROR(method.Run(request, reply));
  return response.ByteSizeLong() <= wire::kMaxReplyBytes ? absl::OkStatus() : too_large();
}

template <class Method>
absl::Status ServeInPieces(const Method& method, const FrameStream& stream) {
  using google::protobuf::Arena;
  constexpr size_t kPieceBytes = size_t{1} << 20;
  // Arenas spare a plan some twenty allocations for each tensor.
  Arena request_arena;
  auto& request = *Arena::CreateMessage<typename Method::StreamRequest>(&request_arena);
  int64_t bytes = 0;
  int64_t entries = 0;
  for (grpc::ByteBuffer frame; stream.read(frame);) {
    bytes += static_cast<int64_t>(frame.Length());
    QUANTD_RETURN_IF_ERROR(CheckPlanRequestSize(0, bytes));
    QUANTD_RETURN_IF_ERROR(MergeRequest(frame, request, entries));
    QUANTD_RETURN_IF_ERROR(CheckPlanRequestSize(Method::Entries(request.piece()), bytes));
  }
  QUANTD_RETURN_IF_ERROR(RefuseUnknownFields(request));

  Arena arena;
  auto* response = Arena::CreateMessage<typename Method::StreamResponse>(&arena);
  const auto send = [&]() -> absl::StatusOr<typename Method::Response*> {
    if (!stream.write(wire::Encode(*response))) return absl::CancelledError("the call was cancelled");
    arena.Reset();
    response = Arena::CreateMessage<typename Method::StreamResponse>(&arena);
    return response->mutable_piece();
  };
  Reply<typename Method::Response> reply(response->mutable_piece(), kPieceBytes, send);
  QUANTD_RETURN_IF_ERROR(method.Run(request.piece(), reply));
  return send().status();
}

}  // namespace quantd::rpc
