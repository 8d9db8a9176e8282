// Each fault gets its code, reason and message, and harms nothing else.
#include <cmath>

#include "tests/server/served.h"

namespace quantd::test {
namespace {

using Words = std::vector<std::string>;

auto IsInvalid(const std::string& reason, const Words& words) {
  return IsRefusal(grpc::INVALID_ARGUMENT, reason, words);
}

class ServerBadInput : public testing::Test {
 protected:
  // Sends `bad` between two good tensors in both kinds of call, and returns its status.
  v1::Status ExpectRefusedAlone(const v1::QuantizeInput& bad, const std::string& reason, const Words& words) {
    std::mt19937_64 random(1);
    const HostTensor good = NormalMatrix(DType::kF32, 3, 64, random);
    const std::vector inputs = {Input("before", "int8wo", good), bad, Input("after", "int4wo-32", good)};
    const CallResult unary = served_.Unary(inputs);
    const CallResult stream = served_.Stream(ToFrames(inputs));
    for (const CallResult* result : {&unary, &stream}) {
      EXPECT_THAT(result->status, IsSuccess());
      ExpectReferenceResult(result->tensors.at(0), "int8wo", good);
      EXPECT_THAT(result->tensors.at(1).status, IsInvalid(reason, words));
      ExpectReferenceResult(result->tensors.at(2), "int4wo-32", good);
    }
    EXPECT_EQ(unary.tensors[1].status.DebugString(), stream.tensors[1].status.DebugString());
    return stream.tensors[1].status;
  }

  static v1::QuantizeInput Shaped(std::vector<int64_t> shape, DType dtype = DType::kBF16) {
    return Input("w", "int8wo", {dtype, std::move(shape), std::vector<std::byte>(16)});
  }

  Served served_;
};

TEST_F(ServerBadInput, UnknownOrMissingScheme) {
  v1::QuantizeInput input = Input("w", "int9wo", Zeros(2, 4));
  ExpectRefusedAlone(input, "UNKNOWN_SCHEME", {"tensor \"w\"", "\"int9wo\"", "int8wo"});
  input.mutable_header()->clear_scheme();
  ExpectRefusedAlone(input, "MISSING_FIELD", {"tensor \"w\"", "scheme.preset"});
}

TEST_F(ServerBadInput, UnsupportedDtype) {
  ExpectRefusedAlone(Shaped({2, 2}, DType::kI32), "UNSUPPORTED_DTYPE",
                     {"tensor \"w\"", "I32", "F32, BF16 or F16"});
  for (const int number : {0, 200}) {
    v1::QuantizeInput input = Shaped({2, 4});
    input.mutable_header()->mutable_tensor()->set_dtype(static_cast<v1::DataType>(number));
    ExpectRefusedAlone(input, "UNSUPPORTED_DTYPE", {"dtype is " + std::to_string(number), "DATA_TYPE_BF16"});
  }
}

TEST_F(ServerBadInput, BadShapes) {
  ExpectRefusedAlone(Shaped({8}), "INVALID_SHAPE", {"tensor \"w\"", "[8]", "[rows, columns]"});
  ExpectRefusedAlone(Shaped({8, 0}), "INVALID_SHAPE", {"[8, 0]", "at least one column"});
  ExpectRefusedAlone(Shaped({-2, -4}), "INVALID_SHAPE", {"[-2, -4]", "negative"});
  ExpectRefusedAlone(Shaped({int64_t{1} << 32, int64_t{1} << 32}), "SIZE_OVERFLOW",
                     {"4294967296", "at most"});
  ExpectRefusedAlone(Input("w", "int4wo-128", Zeros(8, 4304)), "INDIVISIBLE_SHAPE",
                     {"tensor \"w\"", "4304", "multiple of 128"});
}

TEST_F(ServerBadInput, TooFewOrTooManyBytes) {
  constexpr int64_t kBytes = int64_t{1200} * 1024 * 2;
  for (const int64_t size : {int64_t{0}, int64_t{1} << 20, kBytes - 1, kBytes + 1, 2 * kBytes}) {
    v1::QuantizeInput input = Input("w", "int8wo", Zeros(1200, 1024));
    input.mutable_data()->resize(size);
    ExpectRefusedAlone(
        input, "BYTE_COUNT_MISMATCH",
        {"tensor \"w\": " + std::to_string(size) + " bytes", "takes " + std::to_string(kBytes)});
  }
  ExpectRefusedAlone(Shaped({0, 4}), "BYTE_COUNT_MISMATCH", {"16 bytes", "takes 0"});
  ExpectRefusedAlone(Shaped({int64_t{1} << 40, 4}), "BYTE_COUNT_MISMATCH", {"16 bytes"});
}

TEST_F(ServerBadInput, NanAndInfinityAreLocated) {
  for (const auto& [value, word] : {std::pair{NAN, "NaN"}, {-INFINITY, "infinity"}}) {
    HostTensor tensor = Zeros(1600, 1024);
    SetValue(tensor, 700, 9, value);
    SetValue(tensor, 1500, 1, value);
    const v1::Status status = ExpectRefusedAlone(Input("w", "int8wo", tensor), "NON_FINITE_VALUE",
                                                 {"tensor \"w\"", word, "row 700, column 9"});
    EXPECT_EQ(status.row(), 700);
    EXPECT_EQ(status.column(), 9);
  }
}

TEST_F(ServerBadInput, ANanInALaterSlabOutranksAnOverflow) {
  HostTensor tensor = Zeros(1600, 1024);
  SetValue(tensor, 600, 0, 2e6);
  SetValue(tensor, 1100, 0, 2e6);
  const v1::Status overflow =
      ExpectRefusedAlone(Input("w", "emb-int4", tensor), "VALUE_OUT_OF_RANGE", {"row 600", "65504"});
  EXPECT_EQ(overflow.row(), 600);
  EXPECT_FALSE(overflow.has_column());
  SetValue(tensor, 1599, 3, NAN);
  ExpectRefusedAlone(Input("w", "emb-int4", tensor), "NON_FINITE_VALUE", {"row 1599, column 3"});
}

TEST_F(ServerBadInput, NamesHaveALimit) {
  const std::string longest(1024, 'n');
  EXPECT_THAT(served_.Unary({Input(longest, "int8wo", Zeros(1, 4))}).tensors.at(0).status, IsSuccess());
  ExpectRefusedAlone(Input(longest + "n", "int8wo", Zeros(1, 4)), "LIMIT_EXCEEDED", {"1025", "1024"});
  ExpectRefusedAlone(Input(std::string(5 << 20, 'n'), "int8wo", Zeros(1, 4)), "LIMIT_EXCEEDED", {"1024"});
}

TEST_F(ServerBadInput, AUnaryCallTakes1024TensorsEvenWithTheLongestRefusals) {
  const std::string control(1024, '\1');
  std::vector inputs(1024, Input(control, control, Zeros(1, 4)));
  const CallResult most = served_.Unary(inputs);
  EXPECT_THAT(most.status, IsSuccess());
  EXPECT_EQ(most.tensors.size(), 1024);
  inputs.push_back(inputs[0]);
  EXPECT_THAT(served_.Unary(inputs).status, IsInvalid("LIMIT_EXCEEDED", {"1025", "1024", "QuantizeStream"}));
}

TEST_F(ServerBadInput, AReplyTooLargeForUnaryPointsToTheStream) {
  const v1::QuantizeInput large = Input("w", "int8wo", Zeros(4096, 4096));
  EXPECT_THAT(served_.Unary({large}).tensors.at(0).status,
              IsInvalid("REPLY_TOO_LARGE", {"tensor \"w\"", "4 MiB", "QuantizeStream"}));
  EXPECT_THAT(served_.Stream(ToFrames({large})).tensors.at(0).status, IsSuccess());

  const v1::QuantizeInput half = Input("half", "int8wo", Zeros(2048, 1024));
  const CallResult sum = served_.Unary({half, half, Input("small", "int8wo", Zeros(1, 4))});
  EXPECT_THAT(sum.tensors.at(0).status, IsSuccess());
  EXPECT_THAT(sum.tensors.at(1).status, IsInvalid("REPLY_TOO_LARGE", {}));
  EXPECT_THAT(sum.tensors.at(2).status, IsSuccess());
}

TEST_F(ServerBadInput, ProtocolErrorsEndTheCallAfterTheEarlierResults) {
  const v1::QuantizeInput good = Input("w", "int8wo", Zeros(1, 4));
  const Frame not_utf8 = HeaderFrame(Input("\xff", "int8wo", Zeros(1, 4)).header());
  for (const auto& [frame, words] : {std::pair{DataFrame("x"), "must start with a header"},
                                     {EndFrame(), "an end arrived outside"},
                                     {Frame(), "a header, data or an end"},
                                     {not_utf8, "not a valid QuantizeStreamRequest"}}) {
    const CallResult result =
        served_.Stream({HeaderFrame(good.header()), DataFrame(good.data()), EndFrame(), frame});
    EXPECT_THAT(result.status, IsInvalid("PROTOCOL_ERROR", {words}));
    EXPECT_THAT(result.tensors.at(0).status, IsSuccess());
  }
  EXPECT_TRUE(served_.BecomesIdle());
}

TEST_F(ServerBadInput, UnknownFieldsEndTheCall) {
  v1::QuantizeInput input = Input("w", "int8wo", Zeros(1, 4));
  Frame data = DataFrame(input.data());
  Frame::GetReflection()->MutableUnknownFields(&data)->AddVarint(998, 1);
  EXPECT_THAT(served_.Stream({HeaderFrame(input.header()), data}).status,
              IsInvalid("UNKNOWN_FIELD", {"998"}));

  v1::Scheme::GetReflection()
      ->MutableUnknownFields(input.mutable_header()->mutable_scheme())
      ->AddVarint(999, 1);
  for (const CallResult& result : {served_.Unary({input}), served_.Stream(ToFrames({input}))}) {
    EXPECT_THAT(result.status, IsInvalid("UNKNOWN_FIELD", {"quantd.v1.Scheme", "999", "upgrade"}));
  }
}

TEST_F(ServerBadInput, AnOversizedFrameIsNotTakenForTheEndOfInput) {
  const Frame header = HeaderFrame(Input("w", "int8wo", Zeros(1, 4)).header());
  const CallResult result = served_.Stream({header, DataFrame(std::string(81 << 20, '\0'))});
  EXPECT_THAT(result.status, IsRefusal(grpc::RESOURCE_EXHAUSTED, "", {"larger than max"}));
  EXPECT_TRUE(result.tensors.empty());
  ASSERT_TRUE(served_.BecomesIdle());
  EXPECT_EQ(served_.Metric(R"(quantd_calls_total{code="CANCELLED",method="QuantizeStream"})"), 1);
  EXPECT_THAT(served_.Metrics(), testing::Not(testing::HasSubstr("BYTE_COUNT_MISMATCH")));
}

TEST(ServerBudget, RefusesWhatCanNeverFit) {
  Served served({"--memory-budget", "8MiB"});
  const auto exceeds =
      IsRefusal(grpc::RESOURCE_EXHAUSTED, "EXCEEDS_MEMORY_BUDGET", {"--memory-budget is 8 MiB"});
  const v1::QuantizeInput tall = Input("tall", "int4wo-128", Zeros(4096, 1024));
  EXPECT_THAT(served.Unary({tall}).status, exceeds);
  const CallResult result = served.Stream(ToFrames({Input("wide", "int8wo", Zeros(1, 4 << 20)), tall}));
  EXPECT_THAT(result.tensors.at(0).status, exceeds);
  EXPECT_THAT(result.tensors.at(0).status.message(), testing::HasSubstr("tensor \"wide\""));
  EXPECT_THAT(result.tensors.at(1).status, IsSuccess());
}

}  // namespace
}  // namespace quantd::test
