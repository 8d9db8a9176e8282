#include "tests/server/policy/plans.h"

namespace quantd::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

std::vector<Module> MoeLayer() {
  std::vector<Module> modules;
  for (const char* name : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                           "mlp.experts.0.up_proj", "mlp.experts.1.down_proj"}) {
    modules.push_back({std::string("model.layers.0.") + name, {256, 256}});
  }
  modules.push_back({"model.norm", {256}, ModuleKind::kNorm});
  modules.push_back({"lm_head", {512, 256}});
  return modules;
}

std::string Fp8Rules(const std::vector<std::string>& patterns) {
  std::string text = R"({"rules": [)";
  for (const std::string& pattern : patterns)
    text += R"({"action": "FP8", "pattern": ")" + pattern + R"("},)";
  return text + "]}";
}

TEST(FindingsTest, ASoundPolicyHasNone) {
  EXPECT_THAT(
      FindingsOf(MoeLayer(), FromPolicy(R"({"linear_action": "W4A8_DYNAMIC", "backbone_action": "FP8"})")),
      IsEmpty());
  EXPECT_THAT(FindingsOf(MoeLayer(), FromScheme("W4A16", {"model.norm"}), {.tensor_parallel = 2}), IsEmpty());
}

TEST(FindingsTest, ARuleThatMatchesNothing) {
  EXPECT_THAT(FindingsOf(MoeLayer(), FromPolicy(Fp8Rules({"*.expertz.*"}))),
              ElementsAre(Says({"RULE_MATCHES_NOTHING", "\"*.expertz.*\"", "did you mean \"*.experts.*\""}),
                          Says({"NOTHING_SELECTED"})));
  EXPECT_THAT(FindingsOf(MoeLayer(), FromPolicy(Fp8Rules({"*_proj", "*.norm"}))),
              ElementsAre(Says({"RULE_MATCHES_NOTHING", "only layers that are not Linear", "model.norm"})));
  EXPECT_THAT(FindingsOf(MoeLayer(), FromScheme("int8wo", {"re:self_attn"})),
              ElementsAre(Says({"RULE_MATCHES_NOTHING", "exclusion", "leading .*"})));
}

TEST(FindingsTest, ARuleThatAlwaysLoses) {
  EXPECT_THAT(FindingsOf(MoeLayer(), FromPolicy(Fp8Rules({"*.layers.*", "*.experts.*"}))),
              ElementsAre(Says({"RULE_SHADOWED", "\"*.experts.*\"", "experts.0.up_proj", "\"*.layers.*\""})));
  EXPECT_THAT(FindingsOf(MoeLayer(), FromPolicy(Fp8Rules({"*.layers.*", "lm_head"}))),
              ElementsAre(Says({"RULE_SHADOWED", "excluded by the default entry \"lm_head\""})));
  EXPECT_THAT(FindingsOf(MoeLayer(), FromPolicy(Fp8Rules({"*.experts.*", "*.layers.*"}))), IsEmpty());
}

TEST(FindingsTest, ThoseOfOneReasonAreCapped) {
  std::vector<std::string> patterns = {"*"};
  for (int i = 0; i < 70; ++i) patterns.push_back("absent" + std::to_string(i));
  const std::vector<std::string> findings = FindingsOf(MoeLayer(), FromPolicy(Fp8Rules(patterns)));
  ASSERT_EQ(findings.size(), 51);
  EXPECT_THAT(findings.back(), Says({"RULE_MATCHES_NOTHING: 20 more"}));
}

TEST(FindingsTest, PartOfAFusedLayerIsKept) {
  EXPECT_THAT(FindingsOf(MoeLayer(), FromScheme("int8wo", {"k_proj"})),
              ElementsAre(Says({"FUSED_LAYERS_DIFFER", "q_proj\" is int8wo",
                                "not quantized: \"model.layers.0.self_attn.k_proj\""})));
  EXPECT_THAT(FindingsOf(MoeLayer(), FromScheme("int8wo", {"experts.1."})),
              ElementsAre(Says({"FUSED_LAYERS_DIFFER", "routed experts"})));
  // The same bytes, but other activations.
  EXPECT_THAT(
      FindingsOf(MoeLayer(),
                 FromPolicy(R"({"rules": [["*.v_proj", "W8A16_DYNAMIC", {}], ["*", "W8A8_DYNAMIC", {}]]})")),
      ElementsAre(Says({"FUSED_LAYERS_DIFFER", "v_proj"})));
}

TEST(FindingsTest, AFusedGroupCanBeDeclared) {
  const std::vector<Module> modules = {{"0.attn.to_q"}, {"0.attn.to_k"}, {"0.attn.to_v"}, {"1.attn.to_v"}};
  Selector selector = FromScheme("nvfp4", {"to_v"});
  EXPECT_THAT(FindingsOf(modules, selector), IsEmpty());
  selector.fused_groups = {{"to_q", "to_k", "to_v"}};
  EXPECT_THAT(FindingsOf(modules, selector),
              ElementsAre(Says({"FUSED_LAYERS_DIFFER", ": \"0.attn.to_v\";"})));
  EXPECT_THAT(
      FindingsOf(modules, FromPolicy(R"({"rules": [["*", "FP8", {}]], "fused": [["to_q", "to_kk"]]})")),
      ElementsAre(Says({"RULE_MATCHES_NOTHING", "to_kk"})));
}

TEST(FindingsTest, AWidthThatTheGroupDoesNotDivide) {
  const std::vector<Module> modules = {{"a", {8, 256}}, {"fc2", {8, 4304}}};
  EXPECT_THAT(FindingsOf(modules, FromScheme("W4A16")),
              ElementsAre(Says({"!WIDTH_NOT_DIVISIBLE", "\"fc2\"", "4304", "ct-W4A16-g16"})));
  EXPECT_THAT(FindingsOf(modules, FromScheme("int8-g128-asym")),
              ElementsAre(Says({"WIDTH_NOT_DIVISIBLE", "partial", "int8-g16-asym"})));
  EXPECT_THAT(FindingsOf({{"a", {8, 576}}}, FromScheme("int4wo-128")),
              ElementsAre(Says({"!WIDTH_NOT_DIVISIBLE", "use int4wo-64"})));
}

TEST(FindingsTest, AShardThatTheGroupDoesNotDivide) {
  const std::vector<Module> mlp = {{"mlp.up_proj", {11008, 4096}}, {"mlp.down_proj", {4096, 11008}}};
  EXPECT_THAT(FindingsOf(mlp, FromScheme("W4A16"), {.tensor_parallel = 2}), IsEmpty());
  EXPECT_THAT(FindingsOf(mlp, FromScheme("W4A16"), {.tensor_parallel = 4}),
              ElementsAre(Says({"SHARD_NOT_DIVISIBLE", ": \"mlp.down_proj\" (", "2752 each",
                                "group size of 64", "ct-W4A16-g64"})));
  EXPECT_THAT(FindingsOf(mlp, FromScheme("fp8-block"), {.tensor_parallel = 4}),
              ElementsAre(Says({"SHARD_NOT_DIVISIBLE", "down_proj", "columns"}),
                          Says({"SHARD_NOT_DIVISIBLE", "up_proj", "rows"})));
  const std::vector<Module> keys = {{"attn.k_proj", {512, 4096}}};
  EXPECT_THAT(FindingsOf(keys, FromScheme("fp8-block"), {.tensor_parallel = 8}),
              ElementsAre(Says({"SHARD_NOT_DIVISIBLE"})));
  EXPECT_THAT(
      FindingsOf(keys, FromScheme("fp8-block"), {.tensor_parallel = 8}, R"({"num_key_value_heads": 4})"),
      IsEmpty());
}

TEST(FindingsTest, TorchaoSkipsSomeShapes) {
  const auto takes = [](const char* config, int64_t rows, int64_t columns) {
    const std::vector<Module> modules = {{"proj", {rows, columns}}};
    const LayerPlan plan = *Resolve(modules, {TorchaoConfig{config}});
    const bool taken = Presets(plan)[0] != "-";
    EXPECT_NE(testing::Value(Findings(plan), Contains(Says({"SHAPE_SKIPPED"}))), taken);
    return taken;
  };
  EXPECT_TRUE(takes("int8wo", 1, 1) && takes("int8dq", 1, 17) && takes("int4wo-64", 1, 192) &&
              takes("fp8dq-per_row", 16, 16));
  EXPECT_FALSE(takes("int8dq", 64, 16) || takes("int4wo-128", 128, 192) || takes("fp8dq-per_row", 8, 16) ||
               takes("fp8dq-per_tensor", 16, 8));
  EXPECT_TRUE(takes("gemlite-4-64", 128, 64) && takes("gemlite-8-None", 1, 128));
  EXPECT_FALSE(takes("gemlite-4-64", 64, 64) || takes("gemlite-4-64", 128, 96) ||
               takes("gemlite-8-None", 128, 16));
}

TEST(FindingsTest, TheGapsThatUpstreamHas) {
  const auto with = [](const std::string& name, const std::string& policy) {
    std::vector<Module> modules = MoeLayer();
    modules.push_back({name});
    return FindingsOf(modules, FromPolicy(policy));
  };
  const std::string both = R"({"linear_action": "W8A8_DYNAMIC", "backbone_action": "FP8"})";
  EXPECT_THAT(with("model.layers.0.mlp.gate", both), ElementsAre(Says({"ROUTER_QUANTIZED", "mlp.gate"})));
  EXPECT_THAT(with("model.layers.0.mlp.shared_expert.up_proj", both),
              ElementsAre(Says({"SHARED_EXPERT_NOT_IN_BACKBONE"})));
  EXPECT_THAT(with("transformer.h.0.mlp.fc", both), ElementsAre(Says({"STACK_NOT_REACHED"})));
  EXPECT_THAT(with("visual.blocks.0.attn.qkv", both), ElementsAre(Says({"VISION_TOWER_QUANTIZED"})));
  EXPECT_THAT(with("x", R"({"backbone_action": "FP8", "quantize_lmhead": true})"),
              ElementsAre(Says({"OPTION_UNUSED", "quantize_lmhead"})));
  EXPECT_THAT(with("x", R"({"linear_action": "FP8", "options": {"weight_group_size": 32}})"),
              ElementsAre(Says({"OPTION_UNUSED", "MXFP4"})));
  EXPECT_THAT(with("x", Fp8Rules({"[xy]"})), Contains(Says({"PATTERN_IS_LITERAL", "brackets"})));
  EXPECT_THAT(with("x", Fp8Rules({"re:.*"})), Contains(Says({"PATTERN_IS_LITERAL", "regular expression"})));
  EXPECT_THAT(with("x", Fp8Rules({"*", "*"})), ElementsAre(Says({"RULE_REPLACED"})));
  EXPECT_THAT(FindingsOf(MoeLayer(), {TorchaoConfig{"gemlite-4-64"}}), ElementsAre(Says({"FILTER_IGNORED"})));
}

TEST(FindingsTest, ConfigsThatResolveButCannotRun) {
  const auto findings = [](const std::string& action, const std::string& options) {
    return FindingsOf({{"a", {2, 64}}},
                      FromPolicy(R"({"rules": [["*", ")" + action + "\", {" + options + "}]]}"));
  };
  EXPECT_THAT(findings("FP8", R"("weight_quant_scheme": "ASYMMETRIC")"),
              ElementsAre(Says({"!NO_PRESET", "asymmetric"})));
  EXPECT_THAT(findings("MXFP4", R"("weight_group_size": 32, "weight_scale": 1)"),
              ElementsAre(Says({"!NO_PRESET", "computed"})));
  EXPECT_THAT(findings("W8A8_DYNAMIC", R"("dynamic_quant_granularity": "PER_GROUP")"),
              ElementsAre(Says({"!NO_PRESET"})));
  EXPECT_THAT(findings("W8A8_STATIC", ""), ElementsAre(Says({"ACTIVATION_SCALE_REQUIRED"})));
  EXPECT_THAT(findings("W8A8_STATIC", R"("activation_scale": 1.0)"), IsEmpty());
  EXPECT_THAT(findings("W8A16_STATIC", R"("weight_scale": [1, 2, 3])"),
              ElementsAre(Says({"!WEIGHT_UNSUITABLE"}), Says({"!WEIGHT_SCALE_GIVEN"})));
  EXPECT_THAT(findings("W8A16_STATIC", R"("weight_group_size": 32)"),
              ElementsAre(Says({"OPTION_UNUSED", "PER_GROUP"})));
}

TEST(FindingsTest, TargetsThatVllmOrdersDifferently) {
  const Selector selector =
      FromPolicy(R"({"config_groups": {"W8A8": ["re:model.*", "Linear"], "W4A16": ["re:.*experts"]}})");
  EXPECT_THAT(FindingsOf(MoeLayer(), selector),
              ElementsAre(Says({"TARGETS_OVERLAP", "\"re:.*experts\" wins over \"re:model.*\"", "1 more"})));
}

TEST(FindingsTest, AttentionThatCannotRun) {
  const std::vector<Module> modules = {
      {"layers.0.self_attn.kv_b_proj"}, {"layers.1.self_attn.kv_b_proj"}, {"layers.1.self_attn.o_proj"}};
  EXPECT_THAT(
      FindingsOf(modules,
                 FromPolicy(R"({"linear_action": "FP8", "attention": {"1": "FP8", "2": "INT8"}})", {"kv_b"})),
      ElementsAre(Says({"RULE_MATCHES_NOTHING", "layer 2"}),
                  Says({"ATTENTION_NEEDS_KV_B_PROJ", ": \"layers.1.self_attn.kv_b_proj\";"})));
}

TEST(ExplainTest, ListsEachRuleInTheOrderOfTrial) {
  const std::vector<Module> modules = MoeLayer();
  const Selector selector =
      FromPolicy(Fp8Rules({"*.mlp.*", "*_proj", "model.layers.0.self_attn.k_proj", "*"}));
  const auto trials = [&](const char* layer) {
    std::vector<std::string> lines;
    const LayerPlan plan = *Resolve(modules, selector, {.explain = layer});
    for (const Trial& trial : plan.trials()) {
      lines.push_back(trial.rule +
                      (trial.verdict == Verdict::kWon    ? " won "
                       : trial.verdict == Verdict::kLost ? " lost "
                                                         : " no ") +
                      trial.explanation);
    }
    return lines;
  };
  EXPECT_THAT(
      trials("model.layers.0.self_attn.q_proj.weight"),
      ElementsAre(Says({"lm_head no"}), Says({"model.layers.0.self_attn.k_proj no"}), Says({"*.mlp.* no"}),
                  Says({"*_proj won"}), Says({"* lost", "\"*_proj\" comes earlier"})));
  EXPECT_THAT(trials("model.layers.0.self_attn.k_proj"), Contains(Says({"*_proj lost", "exact name"})));
  EXPECT_THAT(trials("lm_head"), Contains(Says({"* lost", "\"lm_head\" excludes"})));
  EXPECT_THAT(FindingsOf(modules, selector, {.explain = "layers.0.self_attn.v_proj"}),
              ElementsAre(Says({"ERROR UNKNOWN_LAYER", "did you mean \"model.layers.0.self_attn.v_proj\""})));
}

}  // namespace
}  // namespace quantd::test
