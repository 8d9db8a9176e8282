// Good tensors come back with the right bytes.
#include "tests/server/served.h"

namespace quantd::test {
namespace {

TEST(ServerQuantize, UnaryMatchesTheGoldens) {
  Served served;
  ExpectGoldensFromUnary(served);
}

TEST(ServerQuantize, StreamMatchesTheGoldens) {
  Served served;
  ExpectGoldensFromStream(served);
}

TEST(ServerQuantize, StreamMatchesTheGoldensOverAUnixSocket) {
  const TempDir folder;
  Served served({"--listen", "unix:" + (folder.path() / "socket").string()});
  ExpectGoldensFromStream(served);
}

TEST(ServerQuantize, TensorsOfManySlabsMatchTheReferenceInEveryPacking) {
  Served served;
  std::mt19937_64 random(1);
  const HostTensor input = NormalMatrix(DType::kBF16, 1301, 1152, random);
  for (const std::string_view preset :
       {"int8wo", "int4wo-32", "fp8-block", "emb-int4", "emb-fp32", "ct-W4A16"}) {
    const CallResult result = served.Stream(ToFrames({Input("w", preset, input)}, random()));
    ExpectReferenceResult(result.tensors.at(0), preset, input);
    EXPECT_EQ(result.tensors[0].strided_chunks > 1, preset == "int4wo-32") << preset;
  }
}

TEST(ServerQuantize, RowsLargerThanASlabOrAChunkMatchTheReference) {
  Served served;
  std::mt19937_64 random(2);
  // The second gives one row a transposed part of more than a chunk.
  for (const auto& [preset, dtype, columns] :
       {std::tuple{"emb-fp32", DType::kF16, 1'200'001}, {"int4wo-32", DType::kF32, (4 << 20) + 32}}) {
    const HostTensor input = NormalMatrix(dtype, 2, columns, random);
    ExpectReferenceResult(served.Stream(ToFrames({Input("w", preset, input)})).tensors.at(0), preset, input);
  }
}

TEST(ServerQuantize, TensorsWithoutRowsGiveEmptyParts) {
  Served served;
  const HostTensor empty = Zeros(0, 128);
  for (const char* preset : {"int8wo", "int4wo-32", "fp8-block", "emb-int4"}) {
    ExpectReferenceResult(served.Unary({Input("w", preset, empty)}).tensors.at(0), preset, empty);
    ExpectReferenceResult(served.Stream(ToFrames({Input("w", preset, empty)})).tensors.at(0), preset, empty);
  }
}

TEST(ServerQuantize, CallsWithoutTensorsSucceed) {
  Served served;
  for (const CallResult& result : {served.Unary({}), served.Stream({})}) {
    EXPECT_THAT(result.status, IsSuccess());
    EXPECT_TRUE(result.tensors.empty());
  }
}

TEST(ServerQuantize, RepliesWithTheCanonicalPreset) {
  Served served;
  const v1::QuantizeInput input = Input("w", "w4a16", Zeros(1, 128));
  EXPECT_EQ(served.Unary({input}).tensors.at(0).preset, "ct-W4A16");
  EXPECT_EQ(served.Stream(ToFrames({input})).tensors.at(0).preset, "ct-W4A16");
}

}  // namespace
}  // namespace quantd::test
