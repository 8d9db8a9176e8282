#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <functional>

namespace quantd::rpc {

// A call's messages as raw bytes, so that tensor data is never copied into or out of a protobuf string. One
// thread may read while another writes. Both block, and return false once their direction has ended.
struct FrameStream {
  std::function<bool(grpc::ByteBuffer&)> read;
  std::function<bool(const grpc::ByteBuffer&)> write;
};

}  // namespace quantd::rpc
