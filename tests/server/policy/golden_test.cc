// The cases of tests/golden/configs for layers. Those for embeddings run in rpc_test.cc.
#include <map>

#include "server/policy/linear_config.h"
#include "tests/server/policy/plans.h"

namespace quantd::test {
namespace {

using GoldenJson = nlohmann::ordered_json;
using nlohmann::json;

const std::map<std::string, std::vector<Module>>& GoldenModels() {
  static const auto models = [] {
    const std::map<std::string, ModuleKind> kinds = {{"linear", ModuleKind::kLinear},
                                                     {"embedding", ModuleKind::kEmbedding},
                                                     {"norm", ModuleKind::kNorm},
                                                     {"conv", ModuleKind::kConv},
                                                     {"conv1d_transposed", ModuleKind::kConv1dTransposed},
                                                     {"other", ModuleKind::kOther}};
    std::map<std::string, std::vector<Module>> all;
    const GoldenJson golden = ConfigGolden("models.json");
    for (const GoldenJson& model : golden["models"]) {
      for (const GoldenJson& module : model["modules"])
        all[model["name"]].push_back({module[0], {}, kinds.at(module[1])});
    }
    return all;
  }();
  return models;
}

bool ExpectsError(const GoldenJson& expect) { return expect.is_object() && expect.contains("error"); }

TEST(ConfigGoldenTest, Wildcards) {
  const GoldenJson cases = ConfigGolden("patterns.json")["fnmatch"];
  ASSERT_GT(cases.size(), 700);
  for (const GoldenJson& test : cases) {
    EXPECT_EQ(Glob(test[0].get<std::string>()).Matches(test[1].get<std::string>()), test[2].get<bool>())
        << test;
  }
}

TEST(ConfigGoldenTest, Exclusions) {
  const GoldenJson cases = ConfigGolden("patterns.json")["exclusion"];
  ASSERT_FALSE(cases.empty());
  for (const GoldenJson& test : cases) {
    const std::vector<Module> modules = {{test["name"]}};
    const auto plan = Resolve(modules, FromPolicy(GoldenJson{{"exclude", test["entries"]}}.dump()));
    ASSERT_EQ(plan.ok(), !ExpectsError(test["expect"])) << test << plan.status();
    if (!plan.ok()) continue;
    EXPECT_EQ(plan->resolution().decision(0).outcome == Outcome::kExcluded, test["expect"].get<bool>())
        << test;
  }
}

TEST(ConfigGoldenTest, TensorRoles) {
  const std::vector<std::string> names = {"",       "linear",        "lm_head",           "embedding",
                                          "router", "fused_experts", "conv1d_transposed", "other"};
  const GoldenJson models = ConfigGolden("models.json")["models"];
  ASSERT_FALSE(models.empty());
  for (const GoldenJson& model : models) {
    const std::string type = model["model_type"].is_null() ? "" : model["model_type"].get<std::string>();
    for (const GoldenJson& tensor : model["tensors"]) {
      EXPECT_EQ(names.at(static_cast<size_t>(ClassifyTensor({tensor[0], DType::kBF16, tensor[1]}, type))),
                tensor[2].get<std::string>())
          << tensor;
    }
  }
}

std::string TorchaoPreset(const GoldenJson& reading) {
  std::string name = reading["kind"];
  for (const char* key : {"packing", "bits", "group_size", "granularity"}) {
    if (!reading.contains(key)) continue;
    name += "-" + (reading[key].is_null()     ? "None"
                   : reading[key].is_string() ? reading[key].get<std::string>()
                                              : reading[key].dump());
  }
  return name;
}

TEST(ConfigGoldenTest, TorchaoStrings) {
  const GoldenJson cases = ConfigGolden("torchao_strings.json")["parse"];
  ASSERT_FALSE(cases.empty());
  for (const GoldenJson& test : cases) {
    for (const bool lenient : {false, true}) {
      const bool differs = test.contains("upstream");
      const GoldenJson& expect = test[lenient && differs ? "upstream" : "expect"];
      const auto policy =
          ReadTorchaoConfig({test["string"].is_null() ? "" : test["string"].get<std::string>(), lenient});
      ASSERT_EQ(policy.ok(), !ExpectsError(expect)) << test << policy.status();
      if (!policy.ok()) {
        EXPECT_THAT(
            Refusal(policy.status()),
            Says({"ERROR INVALID_POLICY", differs ? "as " + TorchaoPreset(test["upstream"]) : "not valid"}));
        continue;
      }
      EXPECT_EQ(policy->treatments.empty() ? "none" : policy->treatments[0].weights.preset,
                TorchaoPreset(expect))
          << test;
      EXPECT_EQ(std::ranges::count(policy->findings, "LENIENT_READING", &Finding::reason), differs ? 1 : 0)
          << test;
    }
  }
}

TEST(ConfigGoldenTest, TorchaoSelection) {
  const GoldenJson cases = ConfigGolden("torchao_strings.json")["select"];
  ASSERT_FALSE(cases.empty());
  for (const GoldenJson& test : cases) {
    TorchaoConfig config{test["string"]};
    if (test["filter"] == "none") config.filter = "";
    const std::vector<Module>& modules = GoldenModels().at(test["model"]);
    const auto plan = Resolve(modules, {config});
    ASSERT_TRUE(plan.ok()) << plan.status();
    std::vector<std::string> selected;
    for (size_t i = 0; i < modules.size(); ++i) {
      if (plan->resolution().TreatmentOf(i) != nullptr) selected.push_back(modules[i].name);
    }
    EXPECT_EQ(selected, test["expect"].get<std::vector<std::string>>()) << test["string"] << test["model"];
  }
}

// In the goldens' own form.
json ToGolden(const LinearConfig& config) {
  const auto name = [](auto value, std::vector<const char*> names) {
    return names.at(static_cast<size_t>(value));
  };
  const auto granularity = [&](Granularity value) {
    return name(value, {"PER_TENSOR", "PER_SAMPLE", "PER_GROUP"});
  };
  const LinearOptions& options = config.options;
  json out = {
      {"type", name(config.action.type, {"W8A16", "W8A8", "W4A8", "FP8", "MXFP4"})},
      {"weight_scale", options.weight_scale.empty() ? json("computed") : json(options.weight_scale[0])},
      {"weight_scheme", options.weight_asymmetric ? "ASYMMETRIC" : "SYMMETRIC"},
      {"activation", name(config.action.activation, {"none", "static", "dynamic"})}};
  if (!options.weight_offset.empty()) out["weight_offset"] = options.weight_offset[0];
  if (options.weight_granularity) out["weight_granularity"] = granularity(*options.weight_granularity);
  if (options.group_size) out["weight_group_size"] = *options.group_size;
  if (config.action.activation == Activation::kStatic) out["activation_scale"] = "required";
  if (!options.activation_scale.empty()) out["activation_scale"] = options.activation_scale[0];
  if (!options.activation_offset.empty()) out["activation_offset"] = options.activation_offset[0];
  if (options.activation_granularity) {
    out["activation_granularity"] = granularity(*options.activation_granularity);
    out["activation_scheme"] = options.activation_asymmetric ? "ASYMMETRIC" : "SYMMETRIC";
  }
  if (options.out_dtype) out["out_dtype"] = name(*options.out_dtype, {"", "float32", "bfloat16", "float16"});
  return out;
}

// Spells the presets of a golden config afresh, and compares.
void ExpectTreatment(const Treatment& treatment, const GoldenJson& config) {
  const auto block = [&](const std::string& granularity) -> std::string {
    return granularity == "PER_GROUP"    ? "-g" + config["weight_group_size"].dump()
           : granularity == "PER_SAMPLE" ? "-row"
                                         : "-tensor";
  };
  const auto given = [&](const char* offset) {
    return config.contains(offset) ? "-tensor-asym-static" : "-tensor-static";
  };
  const auto values = [&](const char* key) {
    return config.contains(key) && config[key].is_number() ? std::vector{config[key].get<float>()}
                                                           : std::vector<float>{};
  };
  const std::string inputs = config["type"] == "FP8" ? "fp8" : config["type"] == "MXFP4" ? "mxfp4" : "int8";
  const std::string weights = config["type"] == "W4A8" ? "int4" : inputs;
  EXPECT_TRUE(treatment.usable()) << treatment.problem;
  EXPECT_EQ(treatment.weights.preset, config["weight_scale"] == "computed"
                                          ? weights + block(config["weight_granularity"]) +
                                                (config["weight_scheme"] == "ASYMMETRIC" ? "-asym" : "")
                                          : weights + given("weight_offset"));
  std::string activations;
  if (config["activation"] == "static") activations = inputs + given("activation_offset");
  if (config["activation"] == "dynamic") {
    activations = inputs + block(config["activation_granularity"]) +
                  (config["activation_scheme"] == "ASYMMETRIC" ? "-asym" : "");
  }
  EXPECT_EQ(treatment.activations.preset, activations);
  EXPECT_TRUE(activations.empty() || FindPreset(activations).ok());
  EXPECT_EQ(treatment.weights.scale, values("weight_scale"));
  EXPECT_EQ(treatment.activations.scale, values("activation_scale"));
  EXPECT_EQ(treatment.activations.needs_scale,
            config["activation"] == "static" && config["activation_scale"] == "required");
  EXPECT_EQ(treatment.out_dtype.has_value(), config.contains("out_dtype"));
}

TEST(ConfigGoldenTest, LinearConfigs) {
  const GoldenJson cases = ConfigGolden("linear_configs.json")["cases"];
  ASSERT_GT(cases.size(), 80);
  for (const GoldenJson& test : cases) {
    SCOPED_TRACE(test.dump());
    const GoldenJson rule = {{"pattern", "*"}, {"action", test["action"]}, {"options", test["options"]}};
    const auto policy = MakePolicy(FromPolicy(R"({"rules": [)" + rule.dump() + "]}"), {});
    ASSERT_EQ(policy.ok(), !ExpectsError(test["expect"])) << policy.status();
    if (!policy.ok()) continue;
    ExpectTreatment(policy->treatments.at(0), test["expect"]);

    const auto document = JsonDocument::Parse(rule.dump(), {});
    absl::Status status;
    const JsonField field(*document, status);
    const auto config = MakeLinearConfig(*ReadAction(field["action"]), ReadLinearOptions(field["options"]));
    EXPECT_EQ(ToGolden(*config), json::parse(test["expect"].dump()));
  }
}

TEST(ConfigGoldenTest, Policies) {
  const GoldenJson cases = ConfigGolden("policies.json")["cases"];
  ASSERT_GT(cases.size(), 30);
  for (const GoldenJson& test : cases) {
    SCOPED_TRACE(test["id"].dump());
    const GoldenJson& expect = test["expect"];
    const Selector selector = FromPolicy(test["policy"].dump());
    const auto policy = MakePolicy(selector, {});
    ASSERT_EQ(policy.ok(), !ExpectsError(expect)) << policy.status();
    if (!policy.ok()) continue;

    ASSERT_EQ(policy->rules.entries().size(), expect["rules"].size());
    for (size_t i = 0; i < expect["rules"].size(); ++i) {
      EXPECT_EQ(policy->rules[i].pattern.text(), expect["rules"][i][0].get<std::string>());
      ExpectTreatment(policy->treatments[policy->rules[i].treatment],
                      expect["configs"][expect["rules"][i][1].get<size_t>()]);
    }
    GoldenJson attention = GoldenJson::object();
    for (const auto& [index, config] : policy->attention) {
      attention[std::to_string(index)] = config.type == AttentionType::kInt8 ? "INT8" : "FP8";
    }
    EXPECT_EQ(attention, expect["attention"]);

    for (const auto& [name, modules] : GoldenModels()) {
      const auto plan = Resolve(modules, selector);
      ASSERT_TRUE(plan.ok()) << plan.status();
      std::vector<int> matches;
      matches.reserve(modules.size());
      for (size_t i = 0; i < modules.size(); ++i) {
        matches.push_back(
            plan->resolution().TreatmentOf(i) == nullptr ? -1 : plan->resolution().decision(i).entry);
      }
      EXPECT_EQ(matches, expect["matches"].at(name).get<std::vector<int>>()) << name;
    }
  }
}

TEST(ConfigGoldenTest, CompressedTensors) {
  const GoldenJson cases = ConfigGolden("compressed_tensors.json")["cases"];
  ASSERT_FALSE(cases.empty());
  for (const GoldenJson& test : cases) {
    for (const auto& [name, modules] : GoldenModels()) {
      const auto plan = Resolve(modules, FromPolicy(test["quantization_config"].dump()));
      ASSERT_TRUE(plan.ok()) << plan.status();
      std::vector<int> groups;
      for (size_t i = 0; i < modules.size(); ++i) {
        const Treatment* treatment = plan->resolution().TreatmentOf(i);
        groups.push_back(treatment == nullptr ? -1 : std::stoi(treatment->label.substr(sizeof("group"))));
      }
      EXPECT_EQ(groups, test["expect"].at(name).get<std::vector<int>>()) << test["id"] << name;
    }
  }
}

}  // namespace
}  // namespace quantd::test
