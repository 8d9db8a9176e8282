// Back pressure, sharing the memory budget, and cancellation.
#include <atomic>
#include <deque>
#include <thread>

#include "tests/server/served.h"

namespace quantd::test {
namespace {

constexpr int64_t kLeastBudget = 8 << 20;

// A call that has sent part of a slab, and so holds that slab's memory.
void StartAndStall(StreamCall& call) {
  const v1::QuantizeInput input = Input("stalled", "emb-fp32", Zeros(512, 1024));
  ASSERT_TRUE(call.Write(Frames{HeaderFrame(input.header()), DataFrame("x")}));
}

TEST(ServerFlow, AClientThatDoesNotReadIsHeldBack) {
  Served served({"--memory-budget", "8MiB"});
  constexpr int kTensors = 96;
  const Frames frames = ToFrames({Input("w", "emb-fp16", Zeros(512, 1024))});
  StreamCall call(served.stub());
  std::atomic<int> sent = 0;
  std::thread writer([&] {
    while (sent < kTensors && call.Write(frames)) ++sent;
    call.CloseInput();
  });

  // Other calls, together larger than all of that input, give it every chance to get through.
  for (int i = 0; i < 2 * kTensors; ++i) {
    EXPECT_THAT(served.Stream(frames).status, IsSuccess());
    EXPECT_LE(served.Info().memory_reserved_bytes(), kLeastBudget);
  }
  EXPECT_LT(sent, kTensors);

  const std::vector<TensorResult> results = call.ReadResults();
  writer.join();
  EXPECT_THAT(call.FinalStatus(), IsSuccess());
  EXPECT_EQ(results.size(), kTensors);
  EXPECT_TRUE(served.BecomesIdle());
}

TEST(ServerFlow, ManyCallsUnderTheLeastBudgetAllFinish) {
  Served served({"--memory-budget", "8MiB"});
  std::mt19937_64 random(1);
  const HostTensor tensor = NormalMatrix(DType::kBF16, 2000, 1024, random);
  const auto expected = QuantizeOn(*CreateReferenceBackend(), "int4wo-64", tensor);
  const v1::QuantizeInput input = Input("w", "int4wo-64", tensor);
  std::vector<std::jthread> callers;
  callers.reserve(24);
  for (int i = 0; i < 24; ++i) {
    callers.emplace_back([&, i] {
      const CallResult result = i % 4 == 0 ? served.Unary({input}) : served.Stream(ToFrames({input}, i));
      ASSERT_THAT(result.status, IsSuccess());
      EXPECT_EQ(Difference(result.tensors.at(0).Outcome(), expected), "");
    });
  }
  callers.clear();
  EXPECT_TRUE(served.BecomesIdle());
}

TEST(ServerFlow, CancellingCallsThatHoldOrAwaitMemoryFreesIt) {
  Served served({"--memory-budget", "8MiB"});
  std::deque<StreamCall> calls;
  for (int i = 0; i < 5; ++i) StartAndStall(calls.emplace_back(served.stub()));
  // Each wants 3 MiB.
  EXPECT_TRUE(Eventually([&] { return served.Metric("quantd_memory_waiting_calls") == 3; }));
  EXPECT_EQ(served.Metric("quantd_active_calls"), 5);
  EXPECT_EQ(served.Info().memory_reserved_bytes(), 6 << 20);

  for (StreamCall& call : calls) call.Cancel();
  for (StreamCall& call : calls) EXPECT_EQ(call.Finish().status.code(), grpc::CANCELLED);
  EXPECT_TRUE(served.BecomesIdle());
}

TEST(ServerFlow, CancelledStreamsCountAsCancelledAndRefuseNoTensor) {
  Served served;
  constexpr int kCalls = 100;
  for (int i = 0; i < kCalls; ++i) {
    StreamCall call(served.stub());
    StartAndStall(call);
    ASSERT_TRUE(Eventually([&] { return served.Info().memory_reserved_bytes() > 0; }));
    call.Cancel();
    call.Finish();
    ASSERT_TRUE(Eventually([&] { return served.Info().memory_reserved_bytes() == 0; }));
  }
  ASSERT_TRUE(served.BecomesIdle());
  EXPECT_EQ(served.Metric(R"(quantd_calls_total{code="CANCELLED",method="QuantizeStream"})"), kCalls);
  EXPECT_THAT(served.Metrics(), testing::Not(testing::HasSubstr("BYTE_COUNT_MISMATCH")));
}

TEST(ServerFlow, DeadlinesThatRaceCompletionLeaveNothingBehind) {
  Served served({"--memory-budget", "8MiB"});
  v1::QuantizeRequest request;
  *request.add_inputs() = Input("w", "int8wo", Zeros(64, 1024));
  const Frames frames = ToFrames({Input("w", "emb-fp32", Zeros(1100, 1024))});
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::microseconds(random() % 2000));
    v1::QuantizeResponse response;
    const grpc::StatusCode code = served.stub().Quantize(&context, request, &response).error_code();
    ASSERT_THAT(code, testing::AnyOf(grpc::OK, grpc::DEADLINE_EXCEEDED, grpc::CANCELLED));
    if (i % 20 != 0) continue;
    StreamCall call(served.stub());
    call.Write(std::span(frames).first(random() % (frames.size() + 1)));
    call.Cancel();
    call.Finish();
  }
  EXPECT_TRUE(served.BecomesIdle());
  EXPECT_THAT(served.Stream(frames).tensors.at(0).status, IsSuccess());
}

}  // namespace
}  // namespace quantd::test
