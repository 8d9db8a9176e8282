// What users stored with a release opens, whole, in every later one.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/client/checkpoints.h"
#include "tests/support/goldens.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

std::filesystem::path Sample(const std::string& name) {
  return std::filesystem::path(QUANTD_SAMPLES_DIR) / name;
}

TEST(Samples, NativeVersion1IsRestored) {
  const TempDir folder;
  const std::filesystem::path out = folder.path() / "out.safetensors";
  const Outcome outcome = Quantctl({"dequantize", Sample("native-1.safetensors"), out});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const SafetensorsFile expected = ReadSafetensors(Sample("native-1.restored.safetensors"));
  const SafetensorsFile restored = ReadSafetensors(out);
  EXPECT_EQ(Difference(restored.tensors, expected.tensors), "");
  EXPECT_EQ(restored.metadata, expected.metadata);
}

TEST(Samples, ManifestVersion1SaysWhatMayBeReplaced) {
  const TempDir folder;
  const std::filesystem::path out = folder.path() / "out";
  const std::filesystem::path model = folder.path() / "model";
  for (const std::filesystem::path& each : {model, out}) std::filesystem::create_directory(each);
  std::filesystem::copy_file(TinyLlama(), model / "model.safetensors");
  std::filesystem::copy_file(Sample("manifest-1.json"), out / ".quantctl.json");
  for (const char* name : {"config.json", "model.safetensors", "notes.txt"}) WriteFile(out / name, "old");
  const auto overwrite = [&] {
    return Quantctl({"quantize", model, out, "--scheme", "int8wo", "--format", "native", "--overwrite"});
  };
  EXPECT_THAT(overwrite().err, testing::HasSubstr("notes.txt"));
  std::filesystem::remove(out / "notes.txt");
  EXPECT_EQ(overwrite().status, 0);
  EXPECT_NE(ReadFile(out / "model.safetensors"), "old");
}

TEST(Samples, PolicyVersion1DecidesAsItDid) {
  const nlohmann::json expected = nlohmann::json::parse(ReadFile(Sample("policy-1.plan.json")));
  nlohmann::json modules;
  for (const nlohmann::json& layer : expected)
    modules.push_back({{"name", layer["name"]}, {"kind", "linear"}});
  const TempDir folder;
  WriteFile(folder.path() / "modules.json", modules.dump());
  const Outcome outcome =
      Quantctl({"plan", folder.path() / "modules.json", "--policy", Sample("policy-1.json"), "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json layers = nlohmann::json::parse(outcome.out)["layers"];
  ASSERT_EQ(layers.size(), expected.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const auto& [key, value] : expected[i].items())
      EXPECT_EQ(layers[i].at(key), value) << expected[i]["name"] << ": " << key;
  }
}

TEST(Samples, APolicyOfALaterVersionIsRefusedAsSuch) {
  const TempDir folder;
  WriteFile(folder.path() / "policy.json", R"({"new_key": true, "version": 2})");
  const Outcome outcome = Quantctl({"plan", TinyLlama(), "--policy", folder.path() / "policy.json"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::HasSubstr("needs a newer quantd"));
}

}  // namespace
}  // namespace quantd::test
