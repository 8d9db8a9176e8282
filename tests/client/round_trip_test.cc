// The real quantctl: two-pass schemes, --stats, and the way back with dequantize.
#include <gmock/gmock.h>

#include <cmath>
#include <sstream>

#include "tests/client/checkpoints.h"
#include "tests/support/goldens.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

TensorMap AfterRoundTrip(TensorMap tensors, const std::string& preset) {
  const auto reference = CreateReferenceBackend();
  for (auto& [name, tensor] : tensors) {
    if (!name.ends_with("_proj.weight")) continue;
    const TensorMap parts = QuantizeOn(*reference, preset, tensor).value();
    tensor =
        DequantizeOn(*reference, LayoutOf(preset, tensor), parts, tensor.dtype).value().at("dequantized");
  }
  return tensors;
}

class RoundTripTest : public ::testing::Test {
 protected:
  Outcome Run(std::vector<std::string> arguments) {
    arguments.insert(arguments.end(), {"--server", server_.address(), "--overwrite"});
    return Quantctl(std::move(arguments));
  }

  void ThereAndBack(const fs::path& in, const fs::path& native, const fs::path& out,
                    const std::string& preset) {
    const Outcome there = Run({"quantize", in, native, "--scheme", preset, "--format", "native"});
    ASSERT_EQ(there.status, 0) << there.err;
    const Outcome back = Run({"dequantize", native, out});
    ASSERT_EQ(back.status, 0) << back.err;
  }

  ServerProcess server_{{"--memory-budget", "8MiB"}};
  std::mt19937_64 random_{1};
  TempDir folder_;
  fs::path in_ = folder_.path() / "in.safetensors";
  fs::path native_ = folder_.path() / "native.safetensors";
  fs::path out_ = folder_.path() / "out.safetensors";
};

TEST_F(RoundTripTest, RestoresNamesDtypesAndMetadata) {
  const TensorMap source = {{"a.up_proj.weight", NormalMatrix(DType::kBF16, 4501, 128, random_)},
                            {"b.up_proj.weight", NormalMatrix(DType::kF16, 5, 256, random_)},
                            {"norm.weight", {DType::kU8, {2}, {std::byte{7}, std::byte{9}}}}};
  WriteSafetensors(in_, source, R"({"format":"pt","note":"kept"})");
  for (const char* preset : {"int4wo-32", "fp8-block", "ct-W4A16_ASYM", "emb-int4", "int8-column-asym"}) {
    ThereAndBack(in_, native_, out_, preset);
    const SafetensorsFile restored = ReadSafetensors(out_);
    EXPECT_EQ(Difference(restored.tensors, AfterRoundTrip(source, preset)), "") << preset;
    EXPECT_EQ(restored.metadata, ReadSafetensors(in_).metadata);
  }
}

TEST_F(RoundTripTest, TakesTensorsLargerThanTheServersBudget) {
  const TensorMap source = {{"up_proj.weight", NormalMatrix(DType::kF32, 2101, 1024, random_)}};
  WriteSafetensors(in_, source);
  for (const char* preset : {"ct-NVFP4A16", "gemlite-32-8-None"}) {
    ThereAndBack(in_, native_, out_, preset);
    EXPECT_EQ(Difference(ReadSafetensors(out_).tensors, AfterRoundTrip(source, preset)), "") << preset;
  }
}

TEST_F(RoundTripTest, RestoresAFolder) {
  const TensorMap llama = ReadSafetensors(TinyLlama()).tensors;
  const fs::path model = folder_.path() / "model";
  const fs::path restored = folder_.path() / "restored";
  WriteModelFolder(model, llama);
  ThereAndBack(model, folder_.path() / "native", restored, "hqq-4-32");
  EXPECT_EQ(ReadFile(restored / "config.json"), ReadFile(model / "config.json"));
  for (const char* shard : {kFirstShard, kSecondShard}) {
    const TensorMap source = ReadSafetensors(model / shard).tensors;
    EXPECT_EQ(Difference(ReadSafetensors(restored / shard).tensors, AfterRoundTrip(source, "hqq-4-32")), "");
    EXPECT_THAT(ReadFile(restored / kIndexFile), HasSubstr("\"" + source.begin()->first + "\": \"" + shard));
  }
  ASSERT_EQ(Run({"dequantize", folder_.path() / "native", out_}).status, 0);
  EXPECT_EQ(ReadSafetensors(out_).tensors.size(), llama.size());
}

TEST_F(RoundTripTest, StatsListTheWorstLayerFirst) {
  TensorMap source = {{"a.up_proj.weight", NormalMatrix(DType::kF32, 8, 64, random_)},
                      {"b.up_proj.weight", NormalMatrix(DType::kF32, 8, 64, random_)}};
  const std::vector<float> normal = ToFloats(source["b.up_proj.weight"]);
  SetValue(source["b.up_proj.weight"], 0, 0, 5 * std::ranges::max(normal));
  WriteSafetensors(in_, source);
  const std::vector<float> before = ToFloats(source["b.up_proj.weight"]);
  const std::vector<float> after = ToFloats(AfterRoundTrip(source, "int4-tensor")["b.up_proj.weight"]);
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    signal += std::pow(before[i], 2);
    noise += std::pow(before[i] - after[i], 2);
  }

  const std::string out = Run({"quantize", in_, native_, "--scheme", "int4-tensor", "--stats"}).out;
  ASSERT_THAT(out, AllOf(HasSubstr("the worst 2 of 2"), HasSubstr("a.up_proj.weight\n")));
  std::string first;
  std::getline(std::istringstream(out.substr(out.find("LAYER\n") + 6)), first);
  EXPECT_THAT(first, HasSubstr("b.up_proj.weight"));
  EXPECT_NEAR(std::stod(first), 10 * std::log10(signal / noise), 0.051);
  EXPECT_THAT(Run({"quantize", in_, native_, "--scheme", "int4-tensor"}).out,
              ::testing::Not(HasSubstr("SQNR")));
}

TEST_F(RoundTripTest, TheFirstPassRefusesANan) {
  HostTensor weight = NormalMatrix(DType::kF32, 8, 64, random_);
  SetValue(weight, 3, 4, NAN);
  WriteSafetensors(in_, {{"up_proj.weight", weight}});
  const Outcome outcome = Run({"quantize", in_, native_, "--scheme", "nvfp4"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("in.safetensors"), HasSubstr("up_proj.weight"), HasSubstr("row 3, column 4")));
  EXPECT_FALSE(fs::exists(native_));
}

TEST_F(RoundTripTest, RefusesForeignAndDamagedFilesAndKeepsTheOldOutput) {
  TensorMap sound;
  const HostTensor weight = NormalMatrix(DType::kF32, 2, 4, random_);
  const TensorMap parts = QuantizeOn(*CreateReferenceBackend(), "int8-row", weight).value();
  for (const auto& [part, data] : parts) sound["w." + part] = data;
  const auto metadata = [](const std::string& version, const std::string& entry) {
    std::string escaped;
    for (const char c : R"({"w":)" + entry + "}") escaped += c == '"' ? "\\\"" : std::string(1, c);
    return R"({"quantd.format_version":")" + version + R"(","quantd.tensors":")" + escaped + "\"}";
  };
  const std::string entry = R"({"scheme":"int8-row","dtype":"F32","shape":[2,4],"later":[1]})";
  WriteSafetensors(native_, sound, metadata("1", entry));
  ASSERT_EQ(Run({"dequantize", native_, out_}).status, 0);
  const std::string old_output = ReadFile(out_);
  EXPECT_THAT(Quantctl({"dequantize", native_, out_}).err, HasSubstr("--overwrite"));
  EXPECT_THAT(Run({"dequantize", native_, native_}).err, HasSubstr("may not be"));

  const auto expect_refused = [&](const TensorMap& tensors, const std::string& text, const char* words) {
    WriteSafetensors(native_, tensors, text);
    const Outcome outcome = Run({"dequantize", native_, out_});
    EXPECT_EQ(outcome.status, 1) << words;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(".safetensors: "), HasSubstr(words)));
    EXPECT_EQ(ReadFile(out_), old_output);
  };
  expect_refused(sound, "{}", "not in the native format");
  expect_refused(sound, metadata("2", entry), "version \"2\"");
  expect_refused(sound, R"({"quantd.format_version":"1"})", "quantd.tensors is damaged");
  expect_refused(sound, metadata("1", "{"), "invalid JSON");
  expect_refused(sound, metadata("1", R"({"shape":[-2,4]})"), "invalid shape");
  expect_refused(sound, metadata("1", R"({"dtype":"F32","shape":[2,4]})"), "needs a scheme");
  expect_refused(sound, metadata("1", R"({"scheme":"int9","dtype":"F32","shape":[2,4]})"), "unknown scheme");
  expect_refused(sound, metadata("1", R"({"scheme":"int8-row","dtype":"F32","shape":[4,2]})"),
                 "\"w.data\" is I8 [2, 4], but int8-row stores it as I8 [4, 2]");
  expect_refused({{"w.data", sound["w.data"]}}, metadata("1", entry), "\"w.scale\" is missing");
  SetValue(sound["w.scale"], 1, 0, INFINITY);
  expect_refused(sound, metadata("1", entry), "row 1, column 0 has a scale that is not finite");
  sound["w"] = weight;
  expect_refused(sound, metadata("1", entry), "tensor \"w\" twice");
}

TEST(QuantctlSchemes, ShowsNeedsAndFamilies) {
  EXPECT_THAT(Quantctl({"schemes"}).out,
              AllOf(::testing::ContainsRegex("\nnvfp4 +4.50  range "), HasSubstr("hqq-BITS-GROUP")));
}

}  // namespace
}  // namespace quantd::test
