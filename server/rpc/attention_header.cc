#include "server/rpc/attention_header.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "server/rpc/convert.h"
#include "server/rpc/scheme_proto.h"
#include "server/rpc/weights_calls.h"
#include "server/scheduler/padded_channels.h"

namespace quantd::rpc {
namespace {

constexpr int64_t kMaxAttentionHeads = 65'536;
// One token cannot be cut, and holds its device until it is done.
constexpr double kMaxProductsPerToken = 0x1p38;

struct InputRule {
  const char* name;
  bool has_heads = true;
  bool may_be_codes = true;
  int64_t least_channels = 1;
};

absl::StatusOr<AttentionInput> CheckAttentionInput(const InputRule& rule, const v1::TensorSpec& tensor,
                                                   Element element) {
  QUANTD_ASSIGN_OR_RETURN(const TensorSpec spec, FromProto(tensor));
  const DType codes = element == Element::kI8 ? DType::kI8 : DType::kF8E4M3;
  if (!IsWorkingFloat(spec.dtype) && !(rule.may_be_codes && spec.dtype == codes)) {
    return Error(
        Reason::kUnsupportedDtype,
        absl::StrFormat(
            "dtype is %s; it must be F32, BF16 or F16%s", DTypeName(spec.dtype),
            rule.may_be_codes ? absl::StrFormat(", or %s for this type's codes", DTypeName(codes)) : ""));
  }
  if (spec.shape.size() != (rule.has_heads ? 3 : 2) || spec.shape.back() < rule.least_channels ||
      (rule.has_heads && spec.shape[1] < 1)) {
    return Error(
        Reason::kInvalidShape,
        absl::StrFormat("shape is %s; it must be %s", FormatShape(spec.shape),
                        rule.has_heads ? "[tokens, heads, channels], with at least one head and one channel"
                                       : "[tokens, channels]"));
  }
  QUANTD_RETURN_IF_ERROR(TensorBytes(spec.dtype, spec.shape).status());
  AttentionInput input{rule.name, spec.dtype, spec.shape[0], rule.has_heads ? spec.shape[1] : 1,
                       spec.shape.back()};
  if (input.heads <= kMaxAttentionHeads && input.channels <= kMaxHeadChannels) return input;
  return Error(Reason::kLimitExceeded,
               absl::StrFormat("shape is %s; the limits are %d heads and %d channels",
                               FormatShape(spec.shape), kMaxAttentionHeads, kMaxHeadChannels));
}

absl::StatusOr<AttentionInput> ReadAttentionInput(const InputRule& rule, const v1::TensorSpec& tensor,
                                                  Element element) {
  if (tensor.ByteSizeLong() == 0)
    return Error(Reason::kMissingField, absl::StrFormat("it has no %s", rule.name));
  absl::StatusOr<AttentionInput> input = CheckAttentionInput(rule, tensor, element);
  if (!input.ok()) return WithContext(absl::StrFormat("its %s", rule.name), input.status());
  return input;
}

absl::Status CheckEqual(const char* what, const AttentionInput& a, const AttentionInput& b,
                        int64_t AttentionInput::* count) {
  if (a.*count == b.*count) return absl::OkStatus();
  return Error(Reason::kShapeMismatch,
               absl::StrFormat("its %s has %d %s and its %s has %d; they must be equal", a.name, a.*count,
                               what, b.name, b.*count));
}

absl::Status ReadKeysAndValues(const v1::AttentionHeader& header, AttentionPlan& plan) {
  auto& [query, key, value] = plan.inputs;
  QUANTD_ASSIGN_OR_RETURN(key, ReadAttentionInput({"key"}, header.key(), plan.element));
  QUANTD_ASSIGN_OR_RETURN(value, ReadAttentionInput({"value"}, header.value(), plan.element));
  QUANTD_RETURN_IF_ERROR(CheckEqual("tokens", key, value, &AttentionInput::tokens));
  QUANTD_RETURN_IF_ERROR(CheckEqual("heads", key, value, &AttentionInput::heads));
  QUANTD_RETURN_IF_ERROR(CheckEqual("channels", query, key, &AttentionInput::channels));
  plan.value_channels = value.channels;
  if (query.heads % key.heads == 0) return absl::OkStatus();
  return Error(Reason::kIndivisibleShape,
               absl::StrFormat("its query has %d heads, which is not a multiple of its key's %d", query.heads,
                               key.heads));
}

absl::Status CheckProjection(AttentionPlan& plan) {
  const Layout& layout = plan.kv_b_proj->stored().layout;
  if (layout.recipe().rule == Rule::kCast) {
    return Error(
        Reason::kUnsuitableWeights,
        "its kv_b_proj is not quantized, as latent attention needs; load it with a scheme such as int8-row");
  }
  const int64_t heads = plan.query().heads;
  plan.value_channels = layout.rows() / heads - plan.nope_channels();
  if (layout.columns() != plan.rank() || layout.rows() % heads != 0 || plan.value_channels < 1) {
    return Error(
        Reason::kShapeMismatch,
        absl::StrFormat("its kv_b_proj is [%d, %d], but must be [%d heads * (%d + the value's channels), %d]",
                        layout.rows(), layout.columns(), heads, plan.nope_channels(), plan.rank()));
  }
  if (std::max(plan.value_channels, plan.rank() + plan.rotary_channels()) > kMaxHeadChannels) {
    return Error(
        Reason::kLimitExceeded,
        absl::StrFormat("a value has %d channels, and the latent with the rotary key %d; the limit is %d",
                        plan.value_channels, plan.rank() + plan.rotary_channels(), kMaxHeadChannels));
  }
  const bool expands = plan.form == AttentionForm::kLatentPrefill;
  const std::array projected = {expands ? plan.key_tokens() : plan.query().tokens, heads,
                                expands ? layout.rows() / heads : plan.rank() + plan.rotary_channels()};
  return WithContext("its product with kv_b_proj", TensorBytes(DType::kI8, projected).status());
}

absl::Status ReadLatentKeys(const Call& call, const v1::AttentionHeader& header, AttentionPlan& plan) {
  if (header.has_key() || header.has_value())
    return Error(Reason::kInvalidField, "it has a latent and also a key or a value; give one kind");
  const v1::LatentKeys& given = header.latent();
  if (given.phase() != v1::LATENT_PHASE_PREFILL && given.phase() != v1::LATENT_PHASE_DECODE) {
    return Error(
        given.phase() == v1::LATENT_PHASE_UNSPECIFIED ? Reason::kMissingField : Reason::kInvalidField,
        absl::StrFormat("latent.phase is %d; it must be LATENT_PHASE_PREFILL or LATENT_PHASE_DECODE",
                        given.phase()));
  }
  plan.form = given.phase() == v1::LATENT_PHASE_PREFILL ? AttentionForm::kLatentPrefill
                                                        : AttentionForm::kLatentDecode;

  auto& [query, latent, rotary_key] = plan.inputs;
  QUANTD_ASSIGN_OR_RETURN(
      latent, ReadAttentionInput({.name = "latent", .has_heads = false}, given.latent(), plan.element));
  QUANTD_ASSIGN_OR_RETURN(rotary_key,
                          ReadAttentionInput({.name = "rotary_key", .has_heads = false, .least_channels = 0},
                                             given.rotary_key(), plan.element));
  QUANTD_RETURN_IF_ERROR(CheckEqual("tokens", latent, rotary_key, &AttentionInput::tokens));
  if (plan.nope_channels() < 1) {
    return Error(Reason::kShapeMismatch,
                 absl::StrFormat("its query has %d channels, but needs more than its rotary_key's %d",
                                 query.channels, rotary_key.channels));
  }
  QUANTD_ASSIGN_OR_RETURN(plan.kv_b_proj, FindWeights(call, "latent.weights_id", given.weights_id()));
  return CheckProjection(plan);
}

absl::Status ReadSequences(const v1::AttentionHeader& header, AttentionPlan& plan) {
  int64_t query_tokens = plan.query().tokens;
  int64_t key_tokens = plan.key_tokens();
  if (header.sequences().empty()) {
    plan.mask.sequences = {{query_tokens, key_tokens}};
    return absl::OkStatus();
  }
  for (const v1::AttentionSequence& sequence : header.sequences()) {
    if (sequence.query_tokens() < 0 || sequence.key_tokens() < 0) {
      return Error(
          Reason::kInvalidField,
          absl::StrFormat("sequences[%d] has %d query tokens and %d key tokens; neither may be negative",
                          plan.mask.sequences.size(), sequence.query_tokens(), sequence.key_tokens()));
    }
    plan.mask.sequences.push_back({sequence.query_tokens(), sequence.key_tokens()});
    query_tokens -= sequence.query_tokens();
    key_tokens -= sequence.key_tokens();
    if (query_tokens < 0 || key_tokens < 0) break;
  }
  if (query_tokens == 0 && key_tokens == 0) return absl::OkStatus();
  return Error(Reason::kShapeMismatch,
               absl::StrFormat("its sequences do not add up to its %d query tokens and %d key tokens",
                               plan.query().tokens, plan.key_tokens()));
}

absl::StatusOr<AttentionMask::TopK> ReadTopK(const v1::TensorSpec& tensor, int64_t tokens) {
  QUANTD_ASSIGN_OR_RETURN(const TensorSpec spec, FromProto(tensor));
  if (spec.dtype != DType::kI32 && spec.dtype != DType::kI64)
    return Error(Reason::kUnsupportedDtype,
                 absl::StrFormat("dtype is %s; it must be I32 or I64", DTypeName(spec.dtype)));
  if (spec.shape.size() != 2 || spec.shape[0] != tokens) {
    return Error(Reason::kShapeMismatch,
                 absl::StrFormat("shape is %s; it must have a row for each of the %d query tokens",
                                 FormatShape(spec.shape), tokens));
  }
  QUANTD_RETURN_IF_ERROR(TensorBytes(spec.dtype, spec.shape).status());
  return AttentionMask::TopK{spec.dtype, spec.shape[1]};
}

absl::Status CheckLengths(const AttentionPlan& plan) {
  const int64_t longest =
      std::ranges::max(plan.mask.sequences, {}, &AttentionMask::Sequence::key_tokens).key_tokens;
  if (longest > kMaxKeysPerRow) {
    return Error(Reason::kLimitExceeded,
                 absl::StrFormat("a sequence has %d keys; the limit is %d", longest, kMaxKeysPerRow));
  }
  const int64_t seen = plan.mask.top_k ? std::min(longest, plan.mask.top_k->entries) : longest;
  const int64_t channels =
      plan.form == AttentionForm::kLatentDecode
          ? PaddedChannels(plan.rank() + plan.rotary_channels()) + PaddedChannels(plan.rank())
          : PaddedChannels(plan.query().channels) + PaddedChannels(plan.value_channels);
  const auto products = static_cast<double>(plan.query().heads * seen * channels);
  if (products <= kMaxProductsPerToken) return absl::OkStatus();
  return Error(
      Reason::kLimitExceeded,
      absl::StrFormat(
          "one token takes %.0f multiplications over %d keys, with channels padded to multiples of 64; the "
          "limit is %.0f, so send fewer heads in a call",
          products, seen, kMaxProductsPerToken));
}

absl::Status ReadMask(const v1::AttentionHeader& header, AttentionPlan& plan) {
  plan.mask.causal = header.causal();
  QUANTD_RETURN_IF_ERROR(ReadSequences(header, plan));
  if (header.has_top_k()) {
    const absl::StatusOr<AttentionMask::TopK> top_k = ReadTopK(header.top_k(), plan.query().tokens);
    if (!top_k.ok()) return WithContext("its top_k", top_k.status());
    plan.mask.top_k = *top_k;
  }
  return CheckLengths(plan);
}

}  // namespace

absl::StatusOr<AttentionPlan> ReadAttentionHeader(const Call& call, const v1::AttentionHeader& header) {
  if (header.name().size() > kMaxNameBytes) {
    return Error(Reason::kLimitExceeded, absl::StrFormat("the name has %d bytes; the limit is %d",
                                                         header.name().size(), kMaxNameBytes));
  }
  if (header.type() != v1::ATTENTION_TYPE_INT8 && header.type() != v1::ATTENTION_TYPE_FP8) {
    return Error(
        header.type() == v1::ATTENTION_TYPE_UNSPECIFIED ? Reason::kMissingField : Reason::kInvalidField,
        absl::StrFormat("type is %d; it must be ATTENTION_TYPE_INT8 or ATTENTION_TYPE_FP8", header.type()));
  }
  AttentionPlan plan;
  plan.element = header.type() == v1::ATTENTION_TYPE_INT8 ? Element::kI8 : Element::kE4M3;
  QUANTD_ASSIGN_OR_RETURN(plan.inputs[0], ReadAttentionInput({.name = "query", .may_be_codes = false},
                                                             header.query(), plan.element));
  QUANTD_RETURN_IF_ERROR(header.has_latent() ? ReadLatentKeys(call, header, plan)
                                             : ReadKeysAndValues(header, plan));
  QUANTD_RETURN_IF_ERROR(ReadMask(header, plan));

  plan.softmax_scale = header.has_softmax_scale()
                           ? header.softmax_scale()
                           : static_cast<float>(1 / std::sqrt(static_cast<double>(plan.query().channels)));
  if (std::isnan(plan.softmax_scale) || std::abs(plan.softmax_scale) > kMostOperandScale) {
    return Error(
        Reason::kInvalidField,
        absl::StrFormat("softmax_scale is %g; its magnitude must be at most 2^24", plan.softmax_scale));
  }
  QUANTD_ASSIGN_OR_RETURN(const std::optional<DType> asked, ReadOutputDType(header.output_dtype()));
  plan.output_dtype = asked.value_or(plan.query().dtype);
  QUANTD_RETURN_IF_ERROR(ReadAttentionScales(header, plan));
  return plan;
}

}  // namespace quantd::rpc
