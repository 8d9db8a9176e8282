#include "server/rpc/plan_convert.h"

#include <map>

#include "absl/strings/str_format.h"
#include "server/rpc/convert.h"
#include "server/rpc/scheme_proto.h"

namespace quantd::rpc {
namespace {

static_assert(static_cast<int>(ModuleKind::kOther) == v1::ModuleKind_MAX &&
              static_cast<int>(Outcome::kKeptByRule) == v1::Outcome_MAX &&
              static_cast<int>(Verdict::kLost) == v1::Verdict_MAX &&
              static_cast<int>(AttentionType::kFp8) == v1::AttentionType_MAX);

constexpr int kMaxListedLayers = 10'000;

v1::Operand OperandToProto(const Operand& operand) {
  v1::Operand proto;
  proto.mutable_scheme()->set_preset(operand.preset);
  proto.mutable_scales()->Add(operand.scale.begin(), operand.scale.end());
  proto.mutable_offsets()->Add(operand.offset.begin(), operand.offset.end());
  proto.set_needs_scale(operand.needs_scale);
  return proto;
}

}  // namespace

absl::StatusOr<std::vector<TensorSpec>> FromProto(
    const google::protobuf::RepeatedPtrField<v1::TensorSpec>& tensors) {
  std::vector<TensorSpec> specs;
  specs.reserve(tensors.size());
  for (const v1::TensorSpec& proto : tensors) {
    absl::StatusOr<TensorSpec> spec = FromProto(proto);
    if (!spec.ok()) return ForTensor(proto.name(), spec.status());
    specs.push_back(*std::move(spec));
  }
  return specs;
}

absl::StatusOr<Selector> FromProto(const v1::Selector& selector) {
  Selector result{.exclude = {selector.exclude().begin(), selector.exclude().end()},
                  .exclude_from_config = selector.exclude_from_config()};
  QUANTD_ASSIGN_OR_RETURN(result.search, FromProto(selector.search()));
  for (const v1::FusedGroup& group : selector.fused_groups()) {
    result.fused_groups.emplace_back(group.members().begin(), group.members().end());
  }
  if (!v1::AttentionType_IsValid(selector.kv_cache())) {
    return Error(
        Reason::kInvalidField,
        absl::StrFormat("kv_cache is %d; it must be an AttentionType, or unset", selector.kv_cache()));
  }
  if (selector.kv_cache() != v1::ATTENTION_TYPE_UNSPECIFIED)
    result.kv_cache = static_cast<AttentionType>(selector.kv_cache());
  if (selector.scheme().has_preset()) {
    result.choice = SchemeName{selector.scheme().preset()};
  } else if (selector.has_torchao()) {
    const v1::TorchaoConfig& torchao = selector.torchao();
    result.choice = TorchaoConfig{torchao.config(), torchao.lenient(),
                                  torchao.has_filter() ? std::optional(torchao.filter()) : std::nullopt};
  } else if (selector.has_policy()) {
    result.choice = PolicyFile{selector.policy()};
  } else {
    return Error(Reason::kMissingField,
                 "no selector is given; set selector.scheme.preset, selector.torchao or selector.policy");
  }
  return result;
}

PlanOptions FromProto(const v1::ReviewOptions& options) {
  return {options.tensor_parallel() == 0 ? 1 : options.tensor_parallel(), options.explain()};
}

absl::StatusOr<Layer> FromProto(const v1::Module& module) {
  QUANTD_RETURN_IF_ERROR(CheckNameLength(module.name()));
  if (module.kind() == v1::MODULE_KIND_UNSPECIFIED || !v1::ModuleKind_IsValid(module.kind())) {
    return Error(
        Reason::kMissingField,
        absl::StrFormat("module %s: kind is %d; it must be set to a ModuleKind such as MODULE_KIND_LINEAR",
                        Quote(module.name()), module.kind()));
  }
  return Layer{module.name(),
               static_cast<ModuleKind>(module.kind()),
               {module.shape().data(), static_cast<size_t>(module.shape_size())}};
}

absl::Status CheckNameLength(const std::string& name) {
  if (name.size() <= kMaxNameBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, absl::StrFormat("the name %s has %d bytes; the limit is %d",
                                                       Quote(name), name.size(), kMaxNameBytes));
}

int64_t CountEntries(const v1::Selector& selector) {
  return int64_t{selector.exclude_size()} + selector.fused_groups_size();
}

v1::Finding ToProto(const Finding& finding) {
  v1::Finding proto;
  proto.set_reason(std::string(finding.reason));
  proto.set_message(finding.message);
  proto.set_layer(finding.layer);
  proto.set_remedy(finding.remedy);
  proto.set_layer_count(finding.layers);
  proto.set_blocking(finding.blocks.has_value());
  return proto;
}

v1::RuleTrial ToProto(const Trial& trial) {
  v1::RuleTrial proto;
  proto.set_key(trial.rule);
  proto.set_exclusion(trial.is_exclusion);
  proto.set_verdict(static_cast<v1::Verdict>(trial.verdict));
  proto.set_explanation(trial.explanation);
  return proto;
}

v1::RuleReport ReportExclusion(const Resolution& resolution, size_t index) {
  v1::RuleReport proto;
  proto.set_key(resolution.policy().exclusions[index].pattern.text());
  proto.set_exclusion(true);
  proto.set_layer_count(resolution.exclusion_uses()[index].layers);
  return proto;
}

v1::RuleReport ReportRule(const Resolution& resolution, size_t index) {
  const Entry& rule = resolution.policy().rules[index];
  const Treatment& treatment = resolution.policy().treatments[rule.treatment];
  v1::RuleReport proto;
  proto.set_key(rule.pattern.text());
  proto.set_layer_count(resolution.rule_uses()[index].layers);
  proto.set_label(treatment.label);
  if (treatment.usable()) {
    *proto.mutable_weights() = OperandToProto(treatment.weights);
    if (!treatment.activations.preset.empty())
      *proto.mutable_activations() = OperandToProto(treatment.activations);
  }
  if (treatment.out_dtype) proto.set_output_dtype(static_cast<v1::DataType>(*treatment.out_dtype));
  return proto;
}

std::vector<v1::AttentionReport> ReportAttention(const Resolution& resolution) {
  const AttentionTable& table = resolution.policy().attention;
  if (table.empty()) return {};
  std::map<int64_t, std::vector<int64_t>> users;
  for (const int64_t layer : DecoderLayerIndices(resolution.layers())) {
    if (const std::optional<int64_t> key = AttentionKeyFor(table, layer);
        key && users[*key].size() < kMaxListedLayers) {
      users[*key].push_back(layer);
    }
  }
  std::vector<v1::AttentionReport> reports;
  for (const auto& [key, config] : table) {
    v1::AttentionReport& proto = reports.emplace_back();
    proto.set_layer_index(key);
    proto.set_type(static_cast<v1::AttentionType>(config.type));
    proto.mutable_layers()->Add(users[key].begin(), users[key].end());
    for (size_t i = 0; i < config.operands.size(); ++i) {
      if (config.operands[i].preset.empty()) continue;
      (*proto.mutable_operands())[std::string(kAttentionOperands[i])] = OperandToProto(config.operands[i]);
    }
  }
  return reports;
}

}  // namespace quantd::rpc
