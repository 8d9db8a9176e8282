// The plan for programs. docs/quantctl.md defines its fields, which can only grow.
#include <cstdio>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/enum_words.h"
#include "client/cli/json.h"
#include "client/cli/json_object.h"
#include "client/cli/plan_view.h"
#include "client/cpp/tensor_spec.h"

namespace quantd::client {
namespace {

void Write(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

// One item a line, so that no more than one is in memory and grep works on them.
void WriteList(std::string_view key, const auto& items, auto describe) {
  Write(absl::StrFormat("\"%s\": [", key));
  const char* separator = "\n  ";
  for (const auto& item : items) {
    Write(separator + describe(item));
    separator = ",\n  ";
  }
  Write(items.empty() ? "]" : "\n]");
}

std::string DescribeRow(const PlanRow& row) {
  JsonObject layer;
  layer.Text("name", row.name)
      .Flag("quantized", row.quantized())
      .Text("rule", row.rule)
      .Text("kind", row.kind)
      .Text("outcome", EnumWord(v1::Outcome_descriptor(), row.outcome))
      .Text("scheme", row.scheme)
      .Text("activation_scheme", row.activation_scheme)
      .Text("explanation", row.explanation);
  if (row.tensor != nullptr || !row.shape.empty()) layer.Numbers("shape", row.shape);
  if (row.tensor == nullptr) return layer.Close();
  std::vector<std::string> outputs;
  const auto add = [&](const v1::PlannedOutput& output) {
    const v1::TensorSpec& spec = output.tensor();
    outputs.push_back(JsonObject()
                          .Text("name", spec.name())
                          .Text("dtype", DataTypeName(spec.dtype()))
                          .Numbers("shape", spec.shape())
                          .Close());
  };
  for (const v1::MatrixPlan& matrix : row.tensor->matrices()) {
    for (const v1::PlannedOutput& output : matrix.outputs()) add(output);
  }
  for (const v1::PlannedOutput& addition : row.tensor->additions()) add(addition);
  return layer.Text("tensor", row.tensor->name())
      .Raw("outputs", "[" + absl::StrJoin(outputs, ", ") + "]")
      .Close();
}

std::string DescribeOperand(const v1::Operand& operand) {
  if (!operand.has_scheme()) return "null";
  JsonObject object;
  object.Text("scheme", operand.scheme().preset()).Flag("needs_scale", operand.needs_scale());
  const auto exactly = [](std::string* out, float value) { absl::StrAppendFormat(out, "%.9g", value); };
  if (!operand.scales().empty())
    object.Raw("scale", "[" + absl::StrJoin(operand.scales(), ", ", exactly) + "]");
  if (!operand.offsets().empty())
    object.Raw("offset", "[" + absl::StrJoin(operand.offsets(), ", ", exactly) + "]");
  return object.Close();
}

std::string DescribeRule(const v1::RuleReport& rule) {
  JsonObject object;
  object.Text("key", rule.key()).Flag("exclusion", rule.exclusion()).Count("layer_count", rule.layer_count());
  if (rule.exclusion()) return object.Close();
  return object.Text("label", rule.label())
      .Raw("weights", DescribeOperand(rule.weights()))
      .Raw("activations", DescribeOperand(rule.activations()))
      .Text("out_dtype",
            rule.output_dtype() == v1::DATA_TYPE_UNSPECIFIED ? "" : DataTypeName(rule.output_dtype()))
      .Close();
}

std::string DescribeAttention(const v1::AttentionReport& entry) {
  JsonObject operands;
  // A protobuf map has no fixed order.
  for (const auto& [name, operand] :
       std::map<std::string, v1::Operand>(entry.operands().begin(), entry.operands().end())) {
    const std::string quoted = JsonString(name);
    operands.Raw(quoted.substr(1, quoted.size() - 2), DescribeOperand(operand));
  }
  return JsonObject()
      .Count("layer_index", entry.layer_index())
      .Text("type", EnumWord(v1::AttentionType_descriptor(), entry.type()))
      .Numbers("layers", entry.layers())
      .Raw("operands", operands.Close())
      .Close();
}

std::string DescribeTrial(const v1::RuleTrial& trial) {
  return JsonObject()
      .Text("key", trial.key())
      .Flag("exclusion", trial.exclusion())
      .Text("verdict", EnumWord(v1::Verdict_descriptor(), trial.verdict()))
      .Text("explanation", trial.explanation())
      .Close();
}

}  // namespace

std::string FindingJson(const v1::Finding& finding) {
  return JsonObject()
      .Text("reason", finding.reason())
      .Text("message", finding.message())
      .Text("remedy", finding.remedy())
      .Text("layer", finding.layer())
      .Count("layer_count", finding.layer_count())
      .Flag("blocking", finding.blocking())
      .Close();
}

std::string TotalsJson(const v1::PlanTotals& totals) {
  return JsonObject()
      .Count("quantized_tensors", totals.quantized_tensors())
      .Count("copied_tensors", totals.copied_tensors())
      .Count("input_bytes", totals.input_bytes())
      .Count("output_bytes", totals.output_bytes())
      .Real("bits_per_weight", totals.bits_per_weight())
      .Close();
}

void PrintPlanJson(const PlanView& plan) {
  Write("{");
  WriteList("layers", plan.rows, DescribeRow);
  Write(", ");
  WriteList("warnings", *plan.findings, FindingJson);
  Write(", ");
  WriteList("rules", plan.policy->rules(), DescribeRule);
  Write(", ");
  WriteList("attention", plan.policy->attention(), DescribeAttention);
  if (plan.policy->has_explained_index()) {
    Write(", ");
    WriteList("trials", plan.policy->trials(), DescribeTrial);
  }
  if (plan.totals != nullptr) Write(", \"totals\": " + TotalsJson(*plan.totals));
  if (!plan.format.empty()) Write(", \"format\": " + JsonString(plan.format));
  if (plan.search != v1::SCALE_SEARCH_UNSPECIFIED)
    Write(", \"search\": " + JsonString(EnumWord(v1::ScaleSearch_descriptor(), plan.search)));
  if (!plan.allocation_json.empty()) Write(", \"allocation\": " + plan.allocation_json);
  Write("}\n");
  std::fflush(stdout);
}

}  // namespace quantd::client
