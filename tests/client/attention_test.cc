// The library's attention calls, against a real server. python/test_attention.py checks more of the
// arithmetic.
#include <gmock/gmock.h>

#include <algorithm>

#include "client/cpp/errors.h"
#include "client/cpp/in_memory.h"
#include "kernels/reference/attention.h"
#include "tests/client/host_tensors.h"
#include "tests/support/attention.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

class AttentionCalls : public ::testing::Test {
 protected:
  void TearDown() override {
    client_.reset();
    EXPECT_EQ(server_.Stop(), "");
  }

  std::mt19937_64 random_{1};
  ServerProcess server_;
  std::optional<client::Client> client_ = client::Client::Connect(server_.address()).value();
};

// A job of one sequence, with a scale for each operand, as a call whose keys and values are codes.
struct CallOfJob {
  CallOfJob(OwnedAttentionJob& owned, int64_t keys) {
    const AttentionJob& job = *owned.job();
    for (int64_t line = 0; line < job.rows * job.heads; ++line) {
      for (const double value :
           reference::ReadHead(job.element, job.query, line / job.heads, line % job.heads))
        query.push_back(static_cast<float>(value));
    }
    header.set_name("layer");
    header.set_type(v1::ATTENTION_TYPE_INT8);
    (*header.mutable_scales())["query"].add_scales(*job.query.scales);
    (*header.mutable_scales())["key"].add_scales(*job.keys.scales);
    (*header.mutable_scales())["value"].add_scales(*job.values.scales);
    *header.mutable_query() = Spec("", DType::kF32, {job.rows, job.heads, job.query.channels});
    *header.mutable_key() = Spec("", DType::kI8, {keys, job.key_heads, job.keys.channels});
    *header.mutable_value() = Spec("", DType::kI8, {keys, job.key_heads, job.values.channels});
    header.set_causal(true);
    header.set_softmax_scale(job.softmax_scale);
    data = {std::as_bytes(std::span(query)), owned.keys().bytes(), owned.values().bytes()};
  }

  std::vector<float> query;
  v1::AttentionHeader header;
  client::AttentionData data;
};

TEST_F(AttentionCalls, GiveTheTrueResultsInOneMessageAndInAStream) {
  for (const int64_t keys : {9, 5000}) {
    OwnedAttentionJob job({.sequences = {{2, keys}}, .heads = 2, .key_channels = 8, .value_channels = 300},
                          random_);
    const CallOfJob call(job, keys);
    const auto [output, summary] = client_->Attention(call.header, call.data).value();
    EXPECT_THAT(output.spec.shape(), testing::ElementsAre(2, 2, 300));
    ASSERT_EQ(output.data.size(), job.results().size());
    std::ranges::copy(output.data, job.results().begin());
    job.job()->findings = {.low = summary.operands().at("out").low(),
                           .high = summary.operands().at("out").high(),
                           .largest_probability = summary.operands().at("attention_prob").high(),
                           .flushed = summary.flushed_rows()};
    EXPECT_EQ(job.DifferenceFromTruth(0), "");
    EXPECT_LT(summary.flushed_rows(), 4);
  }
}

TEST_F(AttentionCalls, AStreamCarriesWarningsAndRefusals) {
  OwnedAttentionJob job({.sequences = {{1, 300}}}, random_);
  CallOfJob call(job, 300);
  call.header.set_softmax_scale(0);
  const client::Arrays data({call.data.query, call.data.key, call.data.value});
  client::MemorySink sink(0);
  client::MemorySource flat(call.header, data);
  ASSERT_EQ(client_->AttentionStream(flat, sink), absl::OkStatus());
  const v1::AttentionSummary summary = sink.TakeSummary();
  ASSERT_EQ(summary.warnings_size(), 1);
  EXPECT_EQ(summary.warnings(0).reason(), "PROBABILITIES_FLUSHED");
  EXPECT_EQ(summary.warnings(0).layer(), "layer");

  call.header.mutable_scales()->erase("query");
  client::MemorySource unscaled(call.header, data);
  const absl::Status refusal = client_->AttentionStream(unscaled, sink);
  EXPECT_EQ(refusal.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_THAT(std::string(refusal.message()), testing::ContainsRegex("layer.*query_scale"));

  call.data.key = call.data.key.subspan(1);
  EXPECT_EQ(client::ReasonOf(client_->Attention(call.header, call.data).status()), "BYTE_COUNT_MISMATCH");
}

// The phases are one formula, but quantize other operands.
TEST_F(AttentionCalls, LatentPhasesNearlyAgreeAndReloadTheirWeights) {
  const HostTensor weights = NormalMatrix(DType::kF32, int64_t{3} * (5 + 7), 20, random_);
  const HostTensor query = NormalMatrix(DType::kF32, int64_t{4} * 3, 5 + 2, random_);
  const HostTensor latent = NormalMatrix(DType::kBF16, 11, 20, random_);
  const HostTensor rotary_key = NormalMatrix(DType::kF16, 11, 2, random_);
  const std::vector<int32_t> top_k = {0, 3, -1, 10, 2, 2, 9, 8, 7, 10, 0, 5};
  const client::WeightsHandle kv_b_proj =
      client_->LoadWeights(Spec(weights), weights.bytes, "int8-row").value();

  v1::AttentionHeader header;
  header.set_type(v1::ATTENTION_TYPE_INT8);
  header.set_measure_missing_scales(true);
  header.set_softmax_scale(1000);  // These values are as small as weights.
  header.set_causal(true);
  *header.mutable_query() = Spec("", DType::kF32, {4, 3, 7});
  *header.mutable_latent()->mutable_latent() = Spec(latent);
  *header.mutable_latent()->mutable_rotary_key() = Spec(rotary_key);
  *header.mutable_top_k() = Spec("", DType::kI32, {4, 3});
  const auto attend = [&](v1::LatentPhase phase) {
    EXPECT_TRUE(client_->DeleteWeights(client_->GetWeights(kv_b_proj.id()).value()).value());
    header.mutable_latent()->set_phase(phase);
    const client::AttentionData data{query.bytes, latent.bytes, rotary_key.bytes,
                                     std::as_bytes(std::span(top_k))};
    return ToFloats(*ToHostTensor(client_->Attention(kv_b_proj, header, data).value().output));
  };
  const std::vector<float> prefill = attend(v1::LATENT_PHASE_PREFILL);
  EXPECT_EQ(prefill.size(), 4 * 3 * 7);
  EXPECT_GT(std::ranges::max(prefill), 0.001);
  EXPECT_THAT(attend(v1::LATENT_PHASE_DECODE),
              testing::Pointwise(testing::FloatNear(std::ranges::max(prefill) / 20), prefill));
}

}  // namespace
}  // namespace quantd::test
