// The planning calls of a real server, from generated stubs with default limits.
#include <grpcpp/client_context.h>

#include <map>

#include "tests/server/policy/plans.h"
#include "tests/server/served.h"

namespace quantd::test {
namespace {

using GoldenJson = nlohmann::ordered_json;
using testing::ElementsAre;

class PlanRpcTest : public testing::Test {
 protected:
  // Nothing if it was refused as an invalid argument.
  std::optional<v1::PlanEmbeddingsResponse> PlanEmbeddings(const v1::PlanEmbeddingsRequest& request) {
    grpc::ClientContext context;
    v1::PlanEmbeddingsResponse reply;
    const grpc::Status status = server_.stub().PlanEmbeddings(&context, request, &reply);
    if (status.ok()) return reply;
    EXPECT_EQ(status.error_code(), grpc::StatusCode::INVALID_ARGUMENT);
    return std::nullopt;
  }

  static bool Refuses(const GoldenJson& test) {
    return test["expect"].is_object() && test["expect"].contains("error");
  }

  static std::vector<std::string> Reasons(const auto& reply) {
    std::vector<std::string> reasons;
    for (const v1::Finding& finding : reply.findings()) reasons.push_back(finding.reason());
    return reasons;
  }

  static void AddTensor(const std::string& name, v1::DataType dtype, const std::vector<int64_t>& shape,
                        auto& request) {
    v1::TensorSpec& spec = *request.add_tensors();
    spec.set_name(name);
    spec.set_dtype(dtype);
    spec.mutable_shape()->Add(shape.begin(), shape.end());
  }

  Served server_;
};

TEST_F(PlanRpcTest, GoldenEmbeddingTables) {
  const std::map<std::string, v1::DataType> dtypes = {{"float32", v1::DATA_TYPE_F32},
                                                      {"float16", v1::DATA_TYPE_F16},
                                                      {"bfloat16", v1::DATA_TYPE_BF16},
                                                      {"float64", v1::DATA_TYPE_F64},
                                                      {"int32", v1::DATA_TYPE_I32}};
  const GoldenJson cases = ConfigGolden("embeddings.json")["cases"];
  ASSERT_GT(cases.size(), 80);
  for (const GoldenJson& test : cases) {
    v1::PlanEmbeddingsRequest request;
    for (const GoldenJson& tensor : test["tensors"])
      AddTensor(tensor[0], dtypes.at(tensor[2]), tensor[1], request);
    for (const auto& entry : test["table_dtypes"].items())
      (*request.mutable_table_dtypes())[entry.key()] = entry.value();
    for (const auto& entry : test["rows_after_pruning"].items())
      (*request.mutable_rows_after_pruning())[entry.key()] = entry.value();
    const auto reply = PlanEmbeddings(request);
    ASSERT_EQ(!reply, Refuses(test)) << test;
    if (!reply) continue;
    const auto shape = [](const v1::TensorSpec& spec) {
      return spec.dtype() == v1::DATA_TYPE_U8
                 ? GoldenJson(std::vector(spec.shape().begin(), spec.shape().end()))
                 : GoldenJson();
    };
    GoldenJson tables = GoldenJson::object();
    for (const v1::TablePlan& table : reply->tables()) {
      tables[table.table()] = {{"weight", shape(table.weight())},
                               {"scale_shift", shape(table.scale_shift())}};
    }
    EXPECT_EQ(tables, test["expect"]["tables"]) << test;
  }
}

TEST_F(PlanRpcTest, GoldenExportSettings) {
  const GoldenJson golden = ConfigGolden("export.json");
  ASSERT_FALSE(golden["env"].empty() || golden["trt_predict"].empty() || golden["mapping"].empty());
  for (const GoldenJson& test : golden["env"]) {
    v1::PlanEmbeddingsRequest request;
    auto& variables = *request.mutable_environment()->mutable_variables();
    for (const auto& entry : test["env"].items()) variables[entry.key()] = entry.value();
    const auto reply = PlanEmbeddings(request);
    ASSERT_EQ(!reply, Refuses(test)) << test;
    if (!reply) continue;
    const v1::EmbeddingExportSettings& settings = reply->settings();
    const GoldenJson types = {nullptr, "FP32", "FP16", "INT8", "INT4", "INT2"};
    const GoldenJson actual = {{"input_tile", settings.input_tile()},
                               {"input_tile_emb", settings.input_tile_embeddings()},
                               {"trt", settings.tensorrt()},
                               {"aot", settings.ahead_of_time()},
                               {"cuda_export", settings.cuda_export()},
                               {"debug_trt", settings.debug_tensorrt()},
                               {"quant_dtype", types.at(static_cast<size_t>(settings.table_type()))},
                               {"model_acc_json", settings.model_acc_json()}};
    EXPECT_EQ(actual, test["expect"]);
  }
  for (const GoldenJson& test : golden["trt_predict"]) {
    v1::PlanEmbeddingsRequest request;
    request.set_model_acc_json(test["text"].get<std::string>());
    const auto reply = PlanEmbeddings(request);
    ASSERT_EQ(!reply, Refuses(test)) << test;
    if (!reply) continue;
    EXPECT_TRUE(reply->has_model_is_tensorrt());
    EXPECT_EQ(reply->model_is_tensorrt(), test["expect"].get<bool>()) << test;
  }
  for (const GoldenJson& test : golden["mapping"]) {
    v1::PlanEmbeddingsRequest request;
    for (const GoldenJson& key : test["keys"]) request.add_state_dict_keys(key.get<std::string>());
    const auto reply = PlanEmbeddings(request);
    ASSERT_EQ(!reply, Refuses(test)) << test;
    if (!reply) continue;
    std::string text;
    for (const std::string& line : reply->mapping_lines()) text += line;
    EXPECT_EQ(text, test["expect"].get<std::string>());
  }
}

TEST_F(PlanRpcTest, TheEnvironmentGivesTheDefaultDtypeAndIsReviewed) {
  v1::PlanEmbeddingsRequest request;
  AddTensor("a.weight", v1::DATA_TYPE_F32, {4, 16}, request);
  AddTensor("b.weight", v1::DATA_TYPE_F32, {4, 16}, request);
  (*request.mutable_table_dtypes())["a"] = "INT2";
  auto& variables = *request.mutable_environment()->mutable_variables();
  v1::PlanEmbeddingsResponse reply = PlanEmbeddings(request).value();
  EXPECT_EQ(reply.tables(0).scheme().preset(), "emb-int2");
  EXPECT_EQ(reply.tables(1).scheme().preset(), "emb-int8");
  EXPECT_THAT(Reasons(reply), ElementsAre());

  variables["QUANT_EMB"] = "0";
  variables["ENABLE_TRT"] = "10";
  variables["ENABLE_AOT"] = "1";
  request.add_state_dict_keys("m.ec_list_user.0.ebc_user.embedding_bags.t.weight");
  reply = PlanEmbeddings(request).value();
  EXPECT_FALSE(reply.tables(1).has_scheme());
  EXPECT_THAT(Reasons(reply), ElementsAre("UNDOCUMENTED_SETTING", "TENSORRT_AND_AOT", "KEY_MAPPED_TWICE"));
}

TEST_F(PlanRpcTest, ResolvesLayersAndAttention) {
  v1::ResolveLayersRequest request;
  for (const char* name :
       {"layers.0.self_attn.o_proj", "layers.1.self_attn.o_proj", "layers.2.self_attn.o_proj", "lm_head"}) {
    v1::Module& module = *request.add_modules();
    module.set_name(name);
    module.set_kind(v1::MODULE_KIND_LINEAR);
  }
  request.mutable_selector()->set_policy(
      R"({"linear_action": "W4A8_STATIC", "options": {"activation_scale": 0.5, "out_dtype": "bf16"},
      "attention_action": "FP8", "attention": {"1": {"action": "INT8", "kv_scale": [1, 2], "kv_offset": [3, 4]}}})");
  grpc::ClientContext context;
  v1::ResolveLayersResponse reply;
  ASSERT_TRUE(server_.stub().ResolveLayers(&context, request, &reply).ok());
  EXPECT_EQ(reply.layers(0).rule(), "layers.*");
  EXPECT_EQ(reply.layers(0).scheme().preset(), "int4-tensor");
  EXPECT_EQ(reply.layers(0).activation_scheme().preset(), "int8-tensor-static");
  EXPECT_EQ(reply.layers(3).outcome(), v1::OUTCOME_EXCLUDED);
  const v1::RuleReport& rule = reply.policy().rules(1);
  EXPECT_EQ(rule.layer_count(), 3);
  EXPECT_EQ(rule.output_dtype(), v1::DATA_TYPE_BF16);
  EXPECT_THAT(rule.activations().scales(), ElementsAre(0.5F));

  ASSERT_EQ(reply.policy().attention_size(), 2);
  const v1::AttentionReport& others = reply.policy().attention(0);
  EXPECT_THAT(others.layers(), ElementsAre(0, 2));
  EXPECT_TRUE(others.operands().at("query").needs_scale());
  EXPECT_THAT(others.operands().at("attention_prob").scales(), ElementsAre(1.0F / 448));
  EXPECT_EQ(others.operands().count("out"), 0);
  const v1::AttentionReport& own = reply.policy().attention(1);
  EXPECT_THAT(own.layers(), ElementsAre(1));
  EXPECT_EQ(own.operands().at("kv").scheme().preset(), "int8-column-asym-static");
  EXPECT_THAT(own.operands().at("kv").offsets(), ElementsAre(3, 4));
}

TEST_F(PlanRpcTest, ALargePlanStreamsWithinDefaultLimits) {
  constexpr int kTensors = 30'000;
  v1::PlanCheckpointStreamRequest request;
  v1::PlanCheckpointRequest& piece = *request.mutable_piece();
  piece.set_format(v1::CHECKPOINT_FORMAT_NATIVE);
  piece.mutable_selector()->mutable_torchao()->set_config("int4wo-128");
  for (int i = 0; i < kTensors; ++i) {
    AddTensor("model.layers." + std::to_string(i) + ".mlp.down_proj.weight", v1::DATA_TYPE_BF16, {8, 128},
              piece);
  }
  grpc::ClientContext unary;
  v1::PlanCheckpointResponse whole;
  EXPECT_THAT(server_.stub().PlanCheckpoint(&unary, piece, &whole).error_message(),
              testing::HasSubstr("use PlanCheckpointStream"));

  grpc::ClientContext context;
  const auto stream = server_.stub().PlanCheckpointStream(&context);
  ASSERT_TRUE(stream->Write(request) && stream->WritesDone());
  for (v1::PlanCheckpointStreamResponse reply; stream->Read(&reply);) whole.MergeFrom(reply.piece());
  ASSERT_TRUE(stream->Finish().ok());
  ASSERT_EQ(whole.tensors_size(), kTensors);
  EXPECT_EQ(whole.totals().quantized_tensors(), kTensors);
  const v1::TensorSpec& scales = whole.tensors(kTensors - 1).matrices(0).outputs(1).tensor();
  EXPECT_EQ(scales.name(), "model.layers.29999.mlp.down_proj.weight.scale_and_zero");
  EXPECT_THAT(scales.shape(), ElementsAre(1, 8, 2));
}

}  // namespace
}  // namespace quantd::test
