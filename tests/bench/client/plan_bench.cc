// The time from asking a real server for a plan to holding it, through the client library, which keeps gRPC's
// default limit on replies.
#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cpp/client.h"
#include "tests/support/process.h"

namespace quantd {
namespace {

constexpr int kRules = 50;
constexpr int kLayers = 61;
constexpr int kRuns = 3;

// Named and shaped like DeepSeek-V3, with as many experts as it takes. Every tensor is a Linear weight.
v1::PlanCheckpointRequest MakeRequest(int tensors) {
  v1::PlanCheckpointRequest request;
  request.set_format(v1::CHECKPOINT_FORMAT_NATIVE);
  const auto add = [&](int layer, const std::string& name, int64_t rows, int64_t columns) {
    if (request.tensors_size() == tensors) return;
    v1::TensorSpec& spec = *request.add_tensors();
    spec.set_name(absl::StrFormat("model.layers.%d.%s.weight", layer, name));
    spec.set_dtype(v1::DATA_TYPE_BF16);
    spec.add_shape(rows);
    spec.add_shape(columns);
  };
  for (int layer = 0; layer < kLayers; ++layer) {
    add(layer, "self_attn.q_a_proj", 1536, 7168);
    add(layer, "self_attn.kv_a_proj_with_mqa", 576, 7168);
    add(layer, "self_attn.o_proj", 7168, 16384);
    for (int expert = 0; expert <= tensors / kLayers / 3; ++expert) {
      add(layer, absl::StrFormat("mlp.experts.%d.gate_proj", expert), 2048, 7168);
      add(layer, absl::StrFormat("mlp.experts.%d.up_proj", expert), 2048, 7168);
      add(layer, absl::StrFormat("mlp.experts.%d.down_proj", expert), 7168, 2048);
    }
  }
  return request;
}

// In both policies only the last rule takes the experts, so nearly every tensor meets every rule.

std::string Wildcards() {
  std::vector<std::string> rules;
  for (int i = 0; i + 1 < kRules; ++i)
    rules.push_back(absl::StrFormat(R"({"pattern": "*.layers.%d.self_attn.*", "scheme": "W8A16"})", i));
  return absl::StrFormat(R"({"rules": [%s, {"pattern": "*_proj*", "scheme": "W4A16"}]})",
                         absl::StrJoin(rules, ","));
}

std::string Expressions() {
  std::vector<std::string> targets;
  for (int i = 0; i + 1 < kRules; ++i)
    targets.push_back(absl::StrFormat(R"("re:.*layers\\.%d\\.self_attn\\..*proj")", i));
  return absl::StrFormat(R"({"config_groups": {"W8A16": [%s], "W4A16": ["Linear"]}})",
                         absl::StrJoin(targets, ","));
}

// The median of a few runs.
absl::StatusOr<double> Seconds(const client::Client& client, int tensors, const std::string& policy) {
  std::vector<double> times;
  for (int run = 0; run < kRuns; ++run) {
    v1::PlanCheckpointRequest request = MakeRequest(tensors);
    request.mutable_selector()->set_policy(policy);
    const auto start = std::chrono::steady_clock::now();
    const absl::StatusOr<v1::PlanCheckpointResponse> plan = client.PlanCheckpoint(std::move(request));
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (!plan.ok()) return plan.status();
    if (plan->totals().quantized_tensors() != tensors)
      return absl::InternalError("the plan leaves tensors out");
  }
  std::ranges::sort(times);
  return times[kRuns / 2];
}

absl::Status Run() {
  const test::ServerProcess server;
  const absl::StatusOr<client::Client> client = client::Client::Connect(server.address());
  if (!client.ok()) return client.status();
  absl::PrintF("%-16s %16s %18s %7s\n", absl::StrFormat("%d rules", kRules), "100,000 tensors",
               "1,000,000 tensors", "ratio");
  for (const auto& [name, policy] :
       {std::pair("wildcards", Wildcards()), std::pair("expressions", Expressions())}) {
    const absl::StatusOr<double> small = Seconds(*client, 100'000, policy);
    if (!small.ok()) return small.status();
    const absl::StatusOr<double> large = Seconds(*client, 1'000'000, policy);
    if (!large.ok()) return large.status();
    absl::PrintF("%-16s %14.2f s %16.2f s %7.1f\n", name, *small, *large, *large / *small);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace quantd

int main() {
  const absl::Status status = quantd::Run();
  if (!status.ok()) absl::FPrintF(stderr, "plan_bench: %s\n", status.message());
  return status.ok() ? 0 : 1;
}
