#include "client/cpp/in_memory.h"

#include "client/cpp/errors.h"
#include "client/cpp/result_checker.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"

namespace quantd::client {

absl::StatusOr<std::optional<v1::QuantizeHeader>> MemorySource::Next() {
  return std::exchange(header_, std::nullopt);
}

absl::StatusOr<ByteSpan> MemorySource::Read(int64_t offset, std::span<std::byte> scratch) {
  return data_.subspan(offset, scratch.size());
}

absl::Status MemorySink::Begin(const v1::ResultHeader& header) {
  // Far more than any scheme's scales and padding add, yet a false header cannot take all memory.
  int64_t room = (16 * input_bytes_) + (int64_t{64} << 20);
  result_.preset = header.preset();
  for (const v1::TensorSpec& spec : header.parts()) {
    const int64_t bytes = DataBytes(spec).value_or(0);
    room -= bytes;
    if (room < 0) return BadReply("the part " + DescribeType(spec) + " is far larger than its input");
    result_.parts.push_back({spec, std::vector<std::byte>(bytes)});
  }
  return absl::OkStatus();
}

absl::Status MemorySink::Write(const Chunk& chunk) {
  chunk.CopyInto(result_.parts[chunk.part].data);
  return absl::OkStatus();
}

absl::Status DeliverResult(const std::string& name, const v1::QuantizeResult& result, ResultSink& sink) {
  ResultChecker checker(sink);
  checker.Expect(name);

  v1::QuantizeStreamResponse frame;
  frame.mutable_header()->set_name(result.name());
  frame.mutable_header()->set_preset(result.preset());
  for (const v1::Tensor& part : result.parts()) *frame.mutable_header()->add_parts() = part.spec();
  QUANTD_TRY(checker.Accept(frame, {}));

  for (int part = 0; part < result.parts_size(); ++part) {
    frame.mutable_chunk()->set_part(part);
    const ByteSpan data = std::as_bytes(std::span(result.parts(part).data()));
    QUANTD_TRY(checker.Accept(frame, {&data, 1}));
  }

  *frame.mutable_trailer()->mutable_status() = result.status();
  frame.mutable_trailer()->set_crc32(result.crc32());
  return checker.Accept(frame, {});
}

}  // namespace quantd::client
