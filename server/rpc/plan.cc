#include "server/rpc/plan.h"

#include <vector>

#include "server/policy/checkpoint_plan.h"
#include "server/policy/review_calibration.h"
#include "server/rpc/calibration_convert.h"
#include "server/rpc/pieces.h"
#include "server/rpc/plan_convert.h"
#include "server/rpc/plan_tensors.h"

namespace quantd::rpc {
namespace {

static_assert(static_cast<int>(TensorRole::kOther) == v1::TensorRole_MAX &&
              static_cast<int>(CheckpointFormat::kDeepseekFp8) == v1::CheckpointFormat_MAX);

template <class Response>
absl::Status AddReport(const LayerPlan& plan, std::optional<size_t> explained, Reply<Response>& reply) {
  const auto add = [&](auto item, auto add_item) -> absl::Status {
    QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.RoomFor(item.ByteSizeLong()));
    *(piece->mutable_policy()->*add_item)() = std::move(item);
    return absl::OkStatus();
  };
  const Resolution& resolution = plan.resolution();
  for (size_t i = 0; i < resolution.exclusion_uses().size(); ++i) {
    QUANTD_RETURN_IF_ERROR(add(ReportExclusion(resolution, i), &v1::PolicyReport::add_rules));
  }
  for (size_t i = 0; i < resolution.rule_uses().size(); ++i) {
    QUANTD_RETURN_IF_ERROR(add(ReportRule(resolution, i), &v1::PolicyReport::add_rules));
  }
  for (v1::AttentionReport& entry : ReportAttention(resolution)) {
    QUANTD_RETURN_IF_ERROR(add(std::move(entry), &v1::PolicyReport::add_attention));
  }
  for (const Trial& trial : plan.trials())
    QUANTD_RETURN_IF_ERROR(add(ToProto(trial), &v1::PolicyReport::add_trials));
  if (explained) {
    QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.Room());
    piece->mutable_policy()->set_explained_index(static_cast<int64_t>(*explained));
  }
  return absl::OkStatus();
}

struct LayersMethod {
  using Request = v1::ResolveLayersRequest;
  using Response = v1::ResolveLayersResponse;
  using StreamRequest = v1::ResolveLayersStreamRequest;
  using StreamResponse = v1::ResolveLayersStreamResponse;
  static constexpr const char* kName = "ResolveLayers";

  static int64_t Entries(const Request& request) {
    return request.modules_size() + CountEntries(request.selector()) + CountEntries(request.calibration());
  }

  static absl::Status Run(const Request& request, Reply<Response>& reply) {
    std::vector<Layer> layers;
    layers.reserve(request.modules_size());
    for (const v1::Module& module : request.modules()) {
      QUANTD_ASSIGN_OR_RETURN(layers.emplace_back(), FromProto(module));
    }
    QUANTD_ASSIGN_OR_RETURN(const Selector selector, FromProto(request.selector()));
    QUANTD_ASSIGN_OR_RETURN(const ModelConfig config, ModelConfig::Parse(request.model_config()));
    PlanOptions options = FromProto(request.review());
    if (request.has_calibration()) {
      QUANTD_ASSIGN_OR_RETURN(options.calibration,
                              ReadCalibration(request.calibration(), request.selector().search()));
    }
    MatchBudget budget(MatchBudget::SecondsFor(layers.size()));
    QUANTD_ASSIGN_OR_RETURN(const LayerPlan plan,
                            LayerPlan::Create(std::move(layers), selector, config, options, budget));
    for (int i = 0; i < request.modules_size(); ++i) {
      QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.Room());
      v1::ResolvedLayer& layer = *piece->add_layers();
      layer.set_name(request.modules(i).name());
      DescribeLayer(plan.resolution(), i, layer);
      layer.set_calibrated_layer(plan.MeasuredName(i));
      const Treatment* treatment = plan.resolution().TreatmentOf(i);
      layer.set_needs_calibration(treatment != nullptr &&
                                  NeedsCalibration(*treatment, plan.resolution().policy().dialect));
      reply.Added(layer);
    }
    QUANTD_RETURN_IF_ERROR(AddReport(plan, plan.explained_layer(), reply));
    return AddFindings(plan.findings(), reply);
  }
};

struct CheckpointMethod {
  using Request = v1::PlanCheckpointRequest;
  using Response = v1::PlanCheckpointResponse;
  using StreamRequest = v1::PlanCheckpointStreamRequest;
  using StreamResponse = v1::PlanCheckpointStreamResponse;
  static constexpr const char* kName = "PlanCheckpoint";

  const Call& call;

  static int64_t Entries(const Request& request) {
    return CountEntries(request.selector()) + request.tensors_size() + request.roles_size() +
           CountEntries(request.calibration());
  }

  absl::StatusOr<CheckpointOptions> ReadOptions(const Request& request) const {
    if (request.format() == v1::CHECKPOINT_FORMAT_UNSPECIFIED ||
        !v1::CheckpointFormat_IsValid(request.format())) {
      return Error(request.format() == v1::CHECKPOINT_FORMAT_UNSPECIFIED ? Reason::kMissingField
                                                                         : Reason::kUnknownField,
                   absl::StrFormat(
                       "format is %d; it must be set to a CheckpointFormat such as CHECKPOINT_FORMAT_NATIVE",
                       request.format()));
    }
    CheckpointOptions options{
        FromProto(request.review()), {}, request.report_blockers(), call.server.budget.capacity_bytes()};
    options.partial = request.partial();
    options.format = static_cast<CheckpointFormat>(request.format());
    if (request.has_calibration()) {
      QUANTD_ASSIGN_OR_RETURN(
          options.calibration,
          ReadCalibration(request.calibration(), request.selector().search(),
                          options.format == CheckpointFormat::kCompressedTensors, call.requester.cancelled));
    }
    for (const v1::RoleOverride& entry : request.roles()) {
      if (entry.role() == v1::TENSOR_ROLE_UNSPECIFIED || !v1::TensorRole_IsValid(entry.role())) {
        return Error(Reason::kMissingField,
                     absl::StrFormat(
                         "the role for %s is %d; it must be set to a TensorRole such as TENSOR_ROLE_LINEAR",
                         Quote(entry.pattern()), entry.role()));
      }
      options.roles.push_back({entry.pattern(), static_cast<TensorRole>(entry.role())});
    }
    return options;
  }

  absl::Status Run(const Request& request, Reply<Response>& reply) const {
    QUANTD_ASSIGN_OR_RETURN(const std::vector<TensorSpec> tensors, FromProto(request.tensors()));
    QUANTD_ASSIGN_OR_RETURN(const CheckpointOptions options, ReadOptions(request));
    QUANTD_ASSIGN_OR_RETURN(const Selector selector, FromProto(request.selector()));
    QUANTD_ASSIGN_OR_RETURN(const ModelConfig config, ModelConfig::Parse(request.model_config()));
    QUANTD_ASSIGN_OR_RETURN(const CheckpointPlan plan,
                            quantd::PlanCheckpoint(tensors, selector, config, options));
    for (size_t i = 0; i < tensors.size(); ++i) {
      QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.Room());
      v1::TensorPlan& tensor = *piece->add_tensors();
      DescribeTensor(plan, static_cast<int>(i), tensor);
      reply.Added(tensor);
    }
    std::optional<size_t> explained = plan.layers.explained_layer();
    if (explained) explained = plan.source.layers[*explained].tensor;
    QUANTD_RETURN_IF_ERROR(AddReport(plan.layers, explained, reply));
    for (std::vector<Finding> findings : {plan.layers.findings(), plan.findings}) {
      // The others may not hold for the whole checkpoint.
      if (options.partial) std::erase_if(findings, [](const Finding& finding) { return !finding.blocks; });
      QUANTD_RETURN_IF_ERROR(AddFindings(findings, reply));
    }
    QUANTD_RETURN_IF_ERROR(AddList(plan.model_config, reply, [](Response& piece, auto some) {
      piece.add_model_config(some.data(), some.size());
    }));

    QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.Room());
    v1::PlanTotals& totals = *piece->mutable_totals();
    totals.set_quantized_tensors(plan.totals.quantized_tensors);
    totals.set_copied_tensors(plan.totals.copied_tensors);
    totals.set_input_bytes(plan.totals.input_bytes);
    totals.set_output_bytes(plan.totals.output_bytes);
    totals.set_bits_per_weight(plan.totals.bits_per_weight);
    return absl::OkStatus();
  }
};

}  // namespace

int64_t CountEntries(const v1::PlanCheckpointRequest& request) { return CheckpointMethod::Entries(request); }

absl::StatusOr<CheckpointOptions> ReadCheckpointOptions(const Call& call,
                                                        const v1::PlanCheckpointRequest& request) {
  return CheckpointMethod{call}.ReadOptions(request);
}

absl::Status PlanCheckpoint(const Call& call, const v1::PlanCheckpointRequest& request,
                            v1::PlanCheckpointResponse& response) {
  return ServeWhole(CheckpointMethod{call}, request, response);
}

absl::Status PlanCheckpointStream(const Call& call, const FrameStream& stream) {
  return ServeInPieces(CheckpointMethod{call}, stream);
}

absl::Status ResolveLayers(const Call& /*call*/, const v1::ResolveLayersRequest& request,
                           v1::ResolveLayersResponse& response) {
  return ServeWhole(LayersMethod{}, request, response);
}

absl::Status ResolveLayersStream(const Call& /*call*/, const FrameStream& stream) {
  return ServeInPieces(LayersMethod{}, stream);
}

}  // namespace quantd::rpc
