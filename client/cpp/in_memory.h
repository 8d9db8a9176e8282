// The source and the sink behind Client::Quantize.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "client/cpp/client.h"
#include "client/cpp/stream.h"

namespace quantd::client {

// Lends one tensor's memory to the stream.
class MemorySource final : public TensorSource {
 public:
  MemorySource(v1::QuantizeHeader header, ByteSpan data) : header_(std::move(header)), data_(data) {}

  absl::StatusOr<std::optional<v1::QuantizeHeader>> Next() override;
  absl::StatusOr<ByteSpan> Read(int64_t offset, std::span<std::byte> scratch) override;

 private:
  std::optional<v1::QuantizeHeader> header_;
  ByteSpan data_;
};

// Gathers one result. A refusal ends the stream.
class MemorySink final : public ResultSink {
 public:
  explicit MemorySink(int64_t input_bytes) : input_bytes_(input_bytes) {}

  absl::Status Begin(const v1::ResultHeader& header) override;
  absl::Status Write(const Chunk& chunk) override;
  absl::Status End(const absl::Status& outcome) override { return outcome; }

  QuantizedTensor Take() { return std::move(result_); }

 private:
  int64_t input_bytes_;
  QuantizedTensor result_;
};

// Delivers a unary result as a stream would, with the same checks.
absl::Status DeliverResult(const std::string& name, const v1::QuantizeResult& result, ResultSink& sink);

}  // namespace quantd::client
