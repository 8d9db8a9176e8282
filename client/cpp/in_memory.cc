#include "client/cpp/in_memory.h"

#include <cstring>
#include <limits>

#include "client/cpp/errors.h"
#include "client/cpp/result_checker.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"

namespace quantd::client {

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

void MemorySink::AddHistograms(const v1::HistogramBatch& batch) {
  histograms_.insert(histograms_.end(), batch.histograms().begin(), batch.histograms().end());
}

absl::StatusOr<Measurement> MemorySink::TakeMeasurement() {
  const std::vector<Part>& parts = result_.parts;
  if (parts.size() < 2 || parts[0].spec.dtype() != v1::DATA_TYPE_F32 ||
      !SameType(parts[0].spec, parts[1].spec) || parts[0].data.empty()) {
    return BadReply("a measurement is not two equal vectors of F32");
  }
  if (parts[0].data.size() > std::numeric_limits<int>::max()) {
    return absl::OutOfRangeError("the ranges do not fit in one message; use MeasureStream");
  }
  const auto copy = [](const Part& part, google::protobuf::RepeatedField<float>& values) {
    values.Resize(static_cast<int>(part.data.size() / sizeof(float)), 0);
    std::memcpy(values.mutable_data(), part.data.data(), part.data.size());
  };
  Measurement measurement{.histograms = std::move(histograms_)};
  copy(parts[0], *measurement.range.mutable_low());
  copy(parts[1], *measurement.range.mutable_high());
  return measurement;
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
  if (result.has_statistics()) *frame.mutable_trailer()->mutable_statistics() = result.statistics();
  return checker.Accept(frame, {});
}

}  // namespace quantd::client
