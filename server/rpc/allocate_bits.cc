#include <vector>

#include "server/policy/bit_budget.h"
#include "server/rpc/pieces.h"
#include "server/rpc/plan.h"
#include "server/rpc/plan_convert.h"
#include "server/rpc/plan_tensors.h"

namespace quantd::rpc {
namespace {

static_assert(static_cast<int>(ErrorMeasure::kAbsolute) == v1::ErrorMeasure_MAX);

absl::StatusOr<ErrorMeasure> ReadMeasure(v1::ErrorMeasure measure) {
  if (measure == v1::ERROR_MEASURE_UNSPECIFIED) return ErrorMeasure::kRelative;
  if (v1::ErrorMeasure_IsValid(measure)) return static_cast<ErrorMeasure>(measure);
  return Error(Reason::kUnknownField, absl::StrFormat("measure is %d, which is no ErrorMeasure", measure));
}

absl::StatusOr<Selector> ReadLayerChoice(v1::Selector selector, const BudgetOptions& options) {
  if (selector.kind_case() == v1::Selector::KIND_NOT_SET) {
    QUANTD_ASSIGN_OR_RETURN(*selector.mutable_scheme()->mutable_preset(), BitBudget::FirstPreset(options));
  }
  return FromProto(selector);
}

absl::Status AddTrials(const BitBudget& budget, Reply<v1::AllocateBitsResponse>& reply) {
  for (const auto& [layer, plan] : budget.Trials()) {
    QUANTD_ASSIGN_OR_RETURN(v1::AllocateBitsResponse* const piece, reply.Room());
    v1::CandidateTrial& trial = *piece->add_trials();
    trial.set_tensor(plan->source.specs[plan->source.layers[layer].tensor].name);
    v1::MatrixPlan& matrix = *trial.mutable_matrix();
    DescribeMatrix(*plan, layer, matrix);
    matrix.clear_outputs();
    if (!matrix.range_group().empty()) *matrix.mutable_range_group() += " as " + matrix.scheme().preset();
    reply.Added(trial);
  }
  return absl::OkStatus();
}

absl::Status AddAllocation(const BitAllocation& allocation, ErrorMeasure measure,
                           Reply<v1::AllocateBitsResponse>& reply) {
  QUANTD_RETURN_IF_ERROR(AddList(allocation.policy, reply, [](v1::AllocateBitsResponse& piece, auto some) {
    piece.add_policy(some.data(), some.size());
  }));
  QUANTD_ASSIGN_OR_RETURN(v1::AllocateBitsResponse* const piece, reply.Room());
  v1::Allocation& proto = *piece->mutable_allocation();
  for (const CandidateShare& share : allocation.shares) {
    v1::CandidateShare& added = *proto.add_shares();
    added.set_candidate(share.candidate);
    added.set_layer_count(share.layers);
    added.set_weight_count(share.weights);
    added.set_stored_bytes(share.bytes);
  }
  proto.set_bits_per_weight(allocation.bits_per_weight);
  proto.set_error(allocation.error);
  proto.set_error_bound(allocation.error_bound);
  proto.set_measure(static_cast<v1::ErrorMeasure>(measure));
  return absl::OkStatus();
}

struct AllocationMethod {
  using Request = v1::AllocateBitsRequest;
  using Response = v1::AllocateBitsResponse;
  using StreamRequest = v1::AllocateBitsStreamRequest;
  using StreamResponse = v1::AllocateBitsStreamResponse;
  static constexpr const char* kName = "AllocateBits";

  const Call& call;

  static int64_t Entries(const Request& request) {
    return CountEntries(request.checkpoint()) + request.candidates_size() + request.errors_size();
  }

  absl::Status Run(const Request& request, Reply<Response>& reply) const {
    const v1::PlanCheckpointRequest& checkpoint = request.checkpoint();
    const BudgetOptions options{{request.candidates().begin(), request.candidates().end()},
                                request.target_bits()};
    QUANTD_ASSIGN_OR_RETURN(const ErrorMeasure measure, ReadMeasure(request.measure()));
    QUANTD_ASSIGN_OR_RETURN(const std::vector<TensorSpec> tensors, FromProto(checkpoint.tensors()));
    QUANTD_ASSIGN_OR_RETURN(const CheckpointOptions plan_options, ReadCheckpointOptions(call, checkpoint));
    QUANTD_ASSIGN_OR_RETURN(const Selector selector, ReadLayerChoice(checkpoint.selector(), options));
    QUANTD_ASSIGN_OR_RETURN(const ModelConfig config, ModelConfig::Parse(checkpoint.model_config()));
    QUANTD_ASSIGN_OR_RETURN(const BitBudget budget,
                            BitBudget::Create(tensors, selector, config, plan_options, options));
    QUANTD_RETURN_IF_ERROR(AddFindings(budget.findings(), reply));
    if (request.list_trials()) return AddTrials(budget, reply);

    std::vector<CandidateError> errors;
    errors.reserve(request.errors_size());
    for (const v1::CandidateError& error : request.errors()) {
      errors.push_back({error.matrix(), error.preset(), error.noise(), error.signal()});
    }
    QUANTD_ASSIGN_OR_RETURN(const BitAllocation allocation, budget.Allocate(errors, measure));
    return AddAllocation(allocation, measure, reply);
  }
};

}  // namespace

absl::Status AllocateBits(const Call& call, const v1::AllocateBitsRequest& request,
                          v1::AllocateBitsResponse& response) {
  return ServeWhole(AllocationMethod{call}, request, response);
}

absl::Status AllocateBitsStream(const Call& call, const FrameStream& stream) {
  return ServeInPieces(AllocationMethod{call}, stream);
}

}  // namespace quantd::rpc
