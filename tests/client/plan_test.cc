// quantctl plan, and the selectors of quantctl quantize.
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "client/cli/fold_names.h"
#include "client/cpp/client.h"
#include "tests/client/checkpoints.h"
#include "tests/support/goldens.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using Counts = std::map<std::string, int>;

json Golden(const char* name) { return json::parse(ReadFile(GoldenDirectory() / "configs" / name)); }

json ModuleList(const std::string& model, const std::string& prefix = "") {
  json list = json::array();
  const json golden = Golden("models.json");
  for (const json& entry : golden["models"]) {
    if (entry["name"] != model) continue;
    for (const json& module : entry["modules"])
      list.push_back({{"name", prefix + module[0].get<std::string>()}, {"kind", module[1]}});
  }
  return list;
}

Counts SchemeCounts(const json& plan) {
  Counts counts;
  for (const json& layer : plan["layers"]) {
    if (layer["quantized"].get<bool>()) ++counts[layer["scheme"]];
  }
  return counts;
}

class QuantctlPlanTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(server_.Stop(), ""); }

  std::string Save(const char* name, const std::string& text) {
    WriteFile(folder_.path() / name, text);
    return folder_.path() / name;
  }

  Outcome Run(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"--server", server_.address()});
    return Quantctl(arguments);
  }

  json Plan(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"plan", "--json"});
    const Outcome outcome = Run(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return json::parse(outcome.out);
  }

  std::string Failure(const std::vector<std::string>& arguments, int status = 1) {
    const Outcome outcome = Run(arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.err;
  }

  ServerProcess server_;
  TempDir folder_;
  std::string llama_ = Save("llama.json", ModuleList("llama").dump());
  fs::path out_ = folder_.path() / "out.safetensors";
};

TEST_F(QuantctlPlanTest, GoldenPolicies) {
  const json cases = Golden("policies.json")["cases"];
  // A layer's fate depends on no other, so all the models go in one list.
  json modules = json::array();
  for (const auto& model : cases[0]["expect"]["matches"].items()) {
    for (const json& module : ModuleList(model.key())) modules.push_back(module);
  }
  ASSERT_GT(modules.size(), 300);
  const std::string list = Save("modules.json", modules.dump());
  for (const json& test : cases) {
    SCOPED_TRACE(test["id"].dump());
    const std::string policy = Save("policy.json", test["policy"].dump());
    if (test["expect"].contains("error")) {
      EXPECT_THAT(Failure({"plan", list, "--policy", policy, "--json"}), HasSubstr("policy.json: line 1"));
      continue;
    }
    const json layers = Plan({list, "--policy", policy})["layers"];
    size_t index = 0;
    for (const json& matches : test["expect"]["matches"]) {
      for (const int match : matches) {
        const json& layer = layers.at(index);
        EXPECT_EQ(layer["name"], modules[index++]["name"]);
        EXPECT_EQ(layer["quantized"], match >= 0) << layer;
        EXPECT_TRUE(match < 0 || layer["rule"] == test["expect"]["rules"][match][0]) << layer;
      }
    }
    EXPECT_EQ(index, layers.size());
  }
}

TEST_F(QuantctlPlanTest, TheExamplesInTheDocs) {
  const std::map<std::string, std::pair<json, Counts>> examples = {
      {"moe.json", {ModuleList("qwen3_moe"), {{"fp8-tensor", 8}, {"mxfp4-g32", 18}}}},
      {"mixed.json", {ModuleList("llama"), {{"ct-W8A16", 7}, {"int8-row", 8}, {"ct-W4A16-g64", 6}}}},
      {"diffusion.json", {ModuleList("dit_blocks", "transformer_blocks."), {{"int8-tensor", 16}}}},
      {"compressed-tensors.json", {ModuleList("llama"), {{"ct-FP8_DYNAMIC", 12}, {"ct-W4A16", 9}}}},
  };
  EXPECT_EQ(Snapshot(QUANTD_POLICY_DIR).size(), examples.size());
  for (const auto& [file, example] : examples) {
    const json plan =
        Plan({Save("model.json", example.first.dump()), "--policy", fs::path(QUANTD_POLICY_DIR) / file});
    EXPECT_EQ(SchemeCounts(plan), example.second) << file;
    EXPECT_EQ(plan["warnings"], json::array()) << file;
  }
}

TEST_F(QuantctlPlanTest, PrintsAFoldedTableAndExplainsALayer) {
  const Outcome table = Run({"plan", "--exclude", "gate", llama_, "--scheme", "W4A16"});
  EXPECT_EQ(table.status, 0);
  EXPECT_THAT(table.out,
              AllOf(ContainsRegex(R"(layers\.\{0\.\.2\}\.mlp\.up_proj +3 +linear +- +ct-W4A16 )"),
                    HasSubstr("Scheme:  ct-W4A16: 18 layers\n"), HasSubstr("\"gate\" removes 3 layers\n")));
  EXPECT_THAT(table.err, AllOf(HasSubstr("warning: \"gate_proj\", \"up_proj\" are fused"),
                               HasSubstr("or exclude them all")));

  const Outcome trials = Run({"plan", llama_, "--linear-action", "MXFP4", "--backbone-action", "FP8",
                              "--explain", "model.layers.1.mlp.up_proj"});
  EXPECT_THAT(trials.out, AllOf(HasSubstr("Result:  fp8-tensor, inputs fp8-tensor"),
                                ContainsRegex(R"(\*\.mlp\.up_proj +won)"),
                                ContainsRegex(R"(\*\.layers\.\* +lost .*comes earlier)")));
}

TEST_F(QuantctlPlanTest, EachFlagReachesTheServer) {
  EXPECT_EQ(SchemeCounts(Plan({llama_, "--torchao-config", ""})), Counts{});
  EXPECT_EQ(SchemeCounts(
                Plan({llama_, "--torchao-config", "uint8wo", "--torchao-lenient", "--torchao-filter", ""})),
            (Counts{{"int8wo", 22}}));
  EXPECT_EQ(SchemeCounts(Plan({llama_, "--linear-action", "MXFP4", "--option", "weight_group_size=16",
                               "--quantize-lmhead", "--exclude", "mlp", "--exclude", "layers.0"})),
            (Counts{{"mxfp4-g16", 9}}));
  EXPECT_EQ(Plan({llama_, "--attention-action", "INT8"})["attention"][0]["layers"], json({0, 1, 2}));
  const std::string config = Save(
      "c.json", R"({"quantization_config": {"quant_method": "fp8", "modules_to_not_convert": ["mlp"]}})");
  EXPECT_EQ(
      SchemeCounts(Plan({llama_, "--scheme", "fp8wo", "--model-config", config, "--exclude-from-config"})),
      (Counts{{"fp8wo", 12}}));
  EXPECT_EQ(Plan({llama_, "--scheme", "fp8wo", "--exclude", "o_proj", "--fused",
                  "q_proj,o_proj"})["warnings"][0]["reason"],
            "FUSED_LAYERS_DIFFER");
  const std::string wide =
      Save("wide.json", R"([{"name": "mlp.down_proj", "kind": "Linear", "shape": [4096, 11008]}])");
  EXPECT_THAT(
      Plan({wide, "--scheme", "W4A16", "--tensor-parallel", "4"})["warnings"][0]["remedy"].get<std::string>(),
      HasSubstr("ct-W4A16-g64"));
  EXPECT_EQ(Plan({wide, "--scheme", "W4A16-g512"})["warnings"][0]["blocking"], true);
}

TEST_F(QuantctlPlanTest, BadInputNamesItsSource) {
  EXPECT_THAT(Failure({"plan", llama_, "--scheme", "int8wo", "--linear-action", "FP8"}, 2),
              HasSubstr("only one selector"));
  EXPECT_THAT(Failure({"plan", llama_, "--scheme", "int8wo", "--quantize-lmhead"}, 2),
              HasSubstr("need an action"));
  EXPECT_THAT(Failure({"plan", llama_, "--linear-action", "fp8"}),
              HasSubstr("quantctl: linear_action: unknown action \"fp8\""));
  EXPECT_THAT(Failure({"plan", llama_, "--torchao-config", "int8wo-128"}), HasSubstr("as int8wo"));
  EXPECT_THAT(Failure({"plan", Save("m.json", R"([{"name": "a", "kind": "linear", "shap": [1]}])"),
                       "--scheme", "int8wo"}),
              HasSubstr("m.json: module 1 (\"a\"): unknown key \"shap\""));
  EXPECT_THAT(Failure({"plan", Save("m.json", R"([{"name": "a"}])"), "--scheme", "int8wo"}),
              HasSubstr("needs a name and a kind"));
  EXPECT_THAT(Failure({"plan", llama_, "--scheme", "int8wo", "--model-config", Save("c.json", "{\n,")}),
              AllOf(HasSubstr("c.json"), HasSubstr("line 2")));
}

TEST_F(QuantctlPlanTest, QuantizeWritesWhatThePlanSays) {
  const std::string policy = Save(
      "policy.json", R"({"rules": [{"pattern": "*.mlp.*", "scheme": "int4wo-32"}, ["*_proj", "FP8", {}]]})");
  const json plan = Plan({TinyLlama(), "--policy", policy, "--role", "o_proj=other"});
  EXPECT_EQ(SchemeCounts(plan).size(), 2);
  const Outcome outcome = Run({"quantize", TinyLlama(), out_, "--policy", policy, "--role", "o_proj=other"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;

  json promised;
  for (const json& layer : plan["layers"]) {
    if (layer["outputs"].empty()) promised[layer["tensor"].get<std::string>()] = layer["shape"];
    for (const json& output : layer["outputs"]) promised[output["name"].get<std::string>()] = output["shape"];
  }
  json written;
  size_t bytes = 0;
  for (const auto& [name, tensor] : ReadSafetensors(out_).tensors) {
    written[name] = tensor.shape;
    bytes += tensor.bytes.size();
  }
  EXPECT_EQ(written, promised);
  EXPECT_EQ(plan["totals"]["output_bytes"], bytes);
  EXPECT_TRUE(written.contains("model.layers.0.self_attn.o_proj.weight"));
}

TEST_F(QuantctlPlanTest, AnExportThatSelectsNothingIsRefused) {
  const std::string policy =
      Save("policy.json", R"({"rules": [{"pattern": "*.expertz.*", "action": "FP8"}]})");
  EXPECT_THAT(Plan({TinyLlama(), "--policy", policy})["warnings"][0]["message"].get<std::string>(),
              HasSubstr("*.expertz.*"));
  EXPECT_THAT(Failure({"quantize", TinyLlama(), out_, "--policy", policy}),
              AllOf(HasSubstr("*.expertz.*"), HasSubstr("nothing to quantize")));
  EXPECT_FALSE(fs::exists(out_));
}

TEST_F(QuantctlPlanTest, FailsWhenQuantizeWould) {
  const fs::path in = folder_.path() / "in.safetensors";
  WriteSafetensors(in, {{"last.weight", {DType::kBF16, {8, 4304}, std::vector<std::byte>(2 * 8 * 4304)}}});
  const Outcome plan = Run({"plan", in, "--scheme", "W4A16"});
  EXPECT_EQ(plan.status, 1);
  EXPECT_THAT(plan.out, HasSubstr("8x4304"));
  const auto names_the_fix = AllOf(HasSubstr("\"last\""), HasSubstr("ct-W4A16-g16"));
  EXPECT_THAT(plan.err, names_the_fix);
  EXPECT_THAT(Failure({"quantize", in, out_, "--scheme", "W4A16"}), names_the_fix);
  EXPECT_EQ(Run({"quantize", in, out_, "--scheme", "W4A16-g16"}).status, 0);
}

TEST_F(QuantctlPlanTest, TheLibraryPlansBeyondAnyMessageLimit) {
  constexpr int kCount = 6000;
  v1::ResolveLayersRequest layers;
  v1::PlanEmbeddingsRequest tables;
  layers.mutable_selector()->mutable_scheme()->set_preset("int8wo");
  tables.mutable_environment();
  const auto name = [](int i) { return "m.ec_list_user." + std::string(900, 'x') + std::to_string(i); };
  for (int i = 0; i < kCount; ++i) {
    v1::Module& module = *layers.add_modules();
    module.set_name(name(i));
    module.set_kind(v1::MODULE_KIND_LINEAR);
    v1::TensorSpec& table = *tables.add_tensors();
    table.set_name(name(i) + ".weight");
    table.set_dtype(v1::DATA_TYPE_F32);
    for (const int size : {i, 8}) table.add_shape(size);
    tables.add_state_dict_keys(name(i));
  }
  const client::Client client = client::Client::Connect(server_.address()).value();
  EXPECT_EQ(client.ResolveLayers(layers).value().layers(kCount - 1).name(), name(kCount - 1));
  const v1::PlanEmbeddingsResponse plan = client.PlanEmbeddings(tables).value();
  EXPECT_EQ(plan.tables(kCount - 1).rows(), kCount - 1);
  EXPECT_EQ(plan.mapping_lines_size(), kCount);
}

TEST(FoldNamesTest, StandsForExactlyItsNames) {
  const std::vector<std::string_view> names = {"l.0.e.0.w", "l.0.e.1.w", "l.10.e.1.w", "l.10.e.0.w",
                                               "l.1.e.0.w", "l.1.e.1.w", "l.2.e.1.w",  "l.3.e.1.w",
                                               "0.a",       "1.a",       "01.a",       ""};
  const std::vector<int> groups = {0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0};
  std::vector<std::string> folded;
  for (const client::FoldedName& name : client::FoldNames(names, groups))
    folded.push_back(name.text + " " + std::to_string(name.count));
  EXPECT_THAT(folded, ElementsAre("l.{0..1,10}.e.{0..1}.w 6", "l.2.e.1.w 1", "l.3.e.1.w 1", "{0..1}.a 2",
                                  "01.a 1", " 1"));
}

}  // namespace
}  // namespace quantd::test
