// The hand-written framing, against protobuf's own serializer and parser.
#include "proto/wire.h"

#include <gtest/gtest.h>

#include <array>

#include "quantd/v1/quantize.pb.h"

namespace quantd::wire {
namespace {

using Response = v1::QuantizeStreamResponse;

constexpr std::array<int, 2> kChunkData = {Response::kChunkFieldNumber, v1::ResultChunk::kDataFieldNumber};

Response Chunk(size_t size, int64_t offset) {
  Response frame;
  frame.mutable_chunk()->set_offset_bytes(offset);
  for (size_t i = 0; i < size; ++i)
    frame.mutable_chunk()->mutable_data()->push_back(static_cast<char>(i % 251));
  return frame;
}

grpc::ByteBuffer InSlices(const std::string& bytes, size_t slice_bytes) {
  std::vector<grpc::Slice> slices;
  for (size_t at = 0; at < bytes.size(); at += slice_bytes)
    slices.emplace_back(bytes.substr(at, slice_bytes));
  return {slices.data(), slices.size()};
}

void ExpectProtobufsVerdict(const std::string& bytes, size_t slice_bytes) {
  SCOPED_TRACE(testing::PrintToString(bytes) + " in slices of " + std::to_string(slice_bytes));
  Response expected;
  const bool valid = expected.ParseFromString(bytes);
  grpc::ByteBuffer wire = InSlices(bytes, slice_bytes);
  Response actual;
  Payload payload;
  ASSERT_EQ(DecodeWithPayload(wire, kChunkData, actual, payload), valid);
  if (!valid) return;
  wire.Clear();
  std::string data;
  for (std::array<char, 7> piece{}; payload.size() > 0;) {
    data.append(piece.data(), payload.Read(std::as_writable_bytes(std::span(piece))));
  }
  if (actual.has_chunk()) actual.mutable_chunk()->set_data(data);
  EXPECT_EQ(actual.DebugString(), expected.DebugString());
}

TEST(Wire, EncodesWhatProtobufWould) {
  // Around the sizes at which a length takes another byte.
  for (const size_t size : {1, 120, 125, 126, 127, 128, 16'380, 16'384, 2 << 20}) {
    for (const int64_t offset : {int64_t{0}, int64_t{1} << 40}) {
      const Response whole = Chunk(size, offset);
      const grpc::ByteBuffer wire =
          EncodeWithPayload(Chunk(0, offset), kChunkData, grpc::Slice(whole.chunk().data()));
      grpc::Slice bytes;
      ASSERT_TRUE(wire.DumpToSingleSlice(&bytes).ok());
      EXPECT_TRUE(std::string(bytes.begin(), bytes.end()) == whole.SerializeAsString()) << size;
    }
  }
}

TEST(Wire, DecodesSplitAndTruncatedInputAsProtobufDoes) {
  const std::string bytes = Chunk(200, 300).SerializeAsString();
  for (size_t slice_bytes = 1; slice_bytes <= bytes.size(); ++slice_bytes)
    ExpectProtobufsVerdict(bytes, slice_bytes);
  for (size_t size = 0; size < bytes.size(); ++size) ExpectProtobufsVerdict(bytes.substr(0, size), 50);
}

TEST(Wire, MergesRepeatedFieldsAsProtobufDoes) {
  Response trailer;
  trailer.mutable_trailer()->set_crc32(7);
  const std::array frames = {Chunk(5, 0), Chunk(9, 1), Chunk(0, 2), trailer};
  for (const Response& first : frames) {
    for (const Response& second : frames) {
      ExpectProtobufsVerdict(first.SerializeAsString() + second.SerializeAsString(), 3);
    }
  }
}

TEST(Wire, DecodesDamagedInputAsProtobufDoes) {
  const std::string sound = Chunk(6, 300).SerializeAsString();
  for (size_t at = 0; at < sound.size(); ++at) {
    for (int value = 0; value < 256; ++value) {
      std::string bytes = sound;
      bytes[at] = static_cast<char>(value);
      ExpectProtobufsVerdict(bytes, 4);
    }
  }
}

}  // namespace
}  // namespace quantd::wire
