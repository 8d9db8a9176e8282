#include "server/policy/model_config.h"

#include "server/policy/json_field.h"

namespace quantd {
namespace {

using Kind = Json::Kind;

constexpr int64_t kMaxConfigBytes = int64_t{3} << 20;

// Configs are not ours to judge: a setting that only sharpens the findings is skipped if its type is odd.
void ReadLanguageModel(const JsonField& field, ModelConfig& config) {
  if (!field.Is(Kind::kObject)) return;
  if (const JsonField tie = field["tie_word_embeddings"]; tie.Is(Kind::kBoolean))
    config.tie_word_embeddings = tie.Boolean();
  if (const JsonField heads = field["num_key_value_heads"]; heads.Is(Kind::kNumber)) {
    if (heads.Number() >= 1 && heads.Number() < 0x1p31)
      config.key_value_heads = static_cast<int64_t>(heads.Number());
  }
}

std::vector<std::string> ReadUnquantized(const JsonField& quantization) {
  std::vector<std::string> entries;
  if (!quantization.Is(Kind::kObject) || !quantization["quant_method"].Is(Kind::kString)) return entries;
  const std::string method = quantization["quant_method"].String();
  if (method != "fp8" && method != "compressed-tensors") return entries;
  for (const JsonField& entry : quantization[method == "fp8" ? "modules_to_not_convert" : "ignore"].Items()) {
    entries.push_back(entry.String());
  }
  return entries;
}

absl::StatusOr<ModelConfig> Read(std::string_view text) {
  QUANTD_ASSIGN_OR_RETURN(const JsonDocument document,
                          JsonDocument::Parse(text, {.reason = Reason::kInvalidModelConfig,
                                                     .max_bytes = kMaxConfigBytes,
                                                     .repeated_keys = true}));
  absl::Status status;
  const JsonField root(document, status);
  if (!root) root.Fail("it must be an object, not null");
  ModelConfig config;
  if (root["model_type"]) config.model_type = root["model_type"].String();
  ReadLanguageModel(root["text_config"], config);
  ReadLanguageModel(root, config);
  config.unquantized = ReadUnquantized(root["quantization_config"]);
  if (!status.ok()) return status;
  return config;
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Parse(std::string_view text) {
  if (text.empty()) return ModelConfig{};
  absl::StatusOr<ModelConfig> config = Read(text);
  if (!config.ok()) return WithContext("the model's config.json", config.status());
  return config;
}

}  // namespace quantd
