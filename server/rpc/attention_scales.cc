// The scales of an attention header.
#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/errors.h"
#include "server/policy/attention_config.h"
#include "server/rpc/attention_header.h"

namespace quantd::rpc {
namespace {

absl::Status CheckScaleValues(const std::string& operand, const v1::AttentionScale& given, Element element) {
  if (!given.offsets().empty() && element != Element::kI8)
    return Error(Reason::kInvalidField,
                 absl::StrFormat("%s_offset is set, but FP8 attention takes no offsets", operand));
  if (!given.offsets().empty() && given.offsets_size() != given.scales_size()) {
    return Error(Reason::kInvalidField, absl::StrFormat("%s_offset has %d values, but its scale has %d",
                                                        operand, given.offsets_size(), given.scales_size()));
  }
  for (int i = 0; i < given.scales_size(); ++i) {
    if (given.scales(i) >= kLeastOperandScale && given.scales(i) <= kMostOperandScale) continue;
    return Error(Reason::kInvalidField, absl::StrFormat("%s_scale[%d] is %g; it must be from 2^-64 to 2^24",
                                                        operand, i, given.scales(i)));
  }
  for (int i = 0; i < given.offsets_size(); ++i) {
    if (const float whole = Rint(given.offsets(i)); whole >= -128 && whole <= 127) continue;
    return Error(Reason::kInvalidField, absl::StrFormat("%s_offset[%d] is %g; it must be from -128 to 127",
                                                        operand, i, given.offsets(i)));
  }
  return absl::OkStatus();
}

absl::Status CheckScaleName(const std::string& operand, AttentionForm form) {
  if (std::ranges::count(kAttentionOperands, operand) > 0) return absl::OkStatus();
  if (form == AttentionForm::kOrdinary && (operand == "key" || operand == "value")) return absl::OkStatus();
  return Error(
      Reason::kInvalidField,
      absl::StrFormat(
          "it has a scale for %s; the operands are query, kv, attention_prob, kv_projected, qk, v and "
          "out, and in ordinary attention also key and value",
          Quote(operand)));
}

class ScaleReader {
 public:
  ScaleReader(const v1::AttentionHeader& header, AttentionPlan& plan) : header_(header), plan_(plan) {}

  absl::Status Read() {
    auto& [query, key, value] = plan_.inputs;
    QUANTD_RETURN_IF_ERROR(ReadQuery(query));
    if (plan_.form == AttentionForm::kOrdinary) {
      QUANTD_RETURN_IF_ERROR(ReadKeysOrValues(key));
      QUANTD_RETURN_IF_ERROR(ReadKeysOrValues(value));
    } else {
      QUANTD_RETURN_IF_ERROR(ReadLatent(key, value));
    }
    for (const std::string& operand : ComputedOperands()) QUANTD_RETURN_IF_ERROR(ReadComputed(operand));
    if (missing_.empty()) return absl::OkStatus();
    return Error(
        Reason::kMissingScale,
        absl::StrFormat(
            "it has no %s_scale; attention's scales are static, so they must be given or calibrated%s",
            absl::StrJoin(missing_, "_scale and no "),
            header_.measure_missing_scales() ? ", and codes cannot be measured" : ""));
  }

 private:
  const v1::AttentionScale* Find(const std::string& operand) const {
    const auto found = header_.scales().find(operand);
    return found == header_.scales().end() || found->second.scales().empty() ? nullptr : &found->second;
  }

  std::vector<std::string> ComputedOperands() const {
    if (plan_.form == AttentionForm::kLatentPrefill) return {"attention_prob", "kv_projected", "out"};
    if (plan_.form == AttentionForm::kLatentDecode) return {"attention_prob", "qk", "v", "out"};
    return {"attention_prob"};
  }

  // Gives the input all of an operand's scales. `axis` is what more than one of them are along.
  void Take(const std::string& operand, Axis axis, AttentionInput& input) {
    input.operand = operand;
    const v1::AttentionScale* given = Find(operand);
    if (given == nullptr) {
      if (!header_.measure_missing_scales() || !IsWorkingFloat(input.dtype)) missing_.insert(operand);
      return;
    }
    input.axis = given->scales_size() == 1 ? Axis::kTensor : axis;
    input.scales.assign(given->scales().begin(), given->scales().end());
    for (const float offset : given->offsets()) input.offsets.push_back(Rint(offset));
  }

  static absl::Status WrongCount(const AttentionInput& input, const std::string& allowed) {
    return Error(Reason::kShapeMismatch, absl::StrFormat("%s_scale has %d values; it must have 1, or %s",
                                                         input.operand, input.scales.size(), allowed));
  }

  absl::Status ReadQuery(AttentionInput& query) {
    Take("query", Axis::kRow, query);
    if (query.axis == Axis::kTensor || std::ssize(query.scales) == query.tokens) return absl::OkStatus();
    return WrongCount(query, absl::StrFormat("one for each of the %d query tokens", query.tokens));
  }

  absl::Status ReadKeysOrValues(AttentionInput& input) {
    Take(Find(input.name) != nullptr ? input.name : "kv", Axis::kColumn, input);
    const int64_t count = std::ssize(input.scales);
    if (input.axis == Axis::kTensor || count == input.channels || count == input.columns())
      return absl::OkStatus();
    return WrongCount(input, absl::StrFormat("one for each channel of its %s: %d for a head, or %d for all",
                                             input.name, input.channels, input.columns()));
  }

  absl::Status ReadLatent(AttentionInput& latent, AttentionInput& rotary_key) {
    Take("kv", Axis::kColumn, latent);
    Take("kv", Axis::kColumn, rotary_key);
    if (latent.axis == Axis::kTensor) return absl::OkStatus();
    if (std::ssize(latent.scales) != latent.channels + rotary_key.channels) {
      return WrongCount(
          latent, absl::StrFormat("one for each of the latent's %d channels and then the rotary key's %d",
                                  latent.channels, rotary_key.channels));
    }
    for (const auto values : {&AttentionInput::scales, &AttentionInput::offsets}) {
      if ((latent.*values).empty()) continue;
      (rotary_key.*values).assign((latent.*values).begin() + latent.channels, (latent.*values).end());
      (latent.*values).resize(latent.channels);
    }
    if (rotary_key.channels > 0) return absl::OkStatus();
    // Having no scales would mean that they are to be measured.
    rotary_key.axis = Axis::kTensor;
    rotary_key.scales = {1};
    return absl::OkStatus();
  }

  absl::Status ReadComputed(const std::string& operand) {
    std::optional<TensorScale>& scale = plan_.computed[operand];
    if (const v1::AttentionScale* given = Find(operand)) {
      scale = TensorScale{given->scales(0), given->offsets().empty() ? 0 : Rint(given->offsets(0))};
      if (given->scales_size() == 1) return absl::OkStatus();
      return Error(Reason::kShapeMismatch,
                   absl::StrFormat("%s_scale has %d values; it must have 1", operand, given->scales_size()));
    }
    if (operand == "out" || header_.measure_missing_scales()) return absl::OkStatus();
    const auto type = static_cast<AttentionType>(header_.type());
    const Operand standard = DefaultAttention(type).operands.at(
        std::ranges::find(kAttentionOperands, operand) - kAttentionOperands.begin());
    if (standard.needs_scale) {
      missing_.insert(operand);
    } else {
      scale = TensorScale{standard.scale.front()};
    }
    return absl::OkStatus();
  }

  const v1::AttentionHeader& header_;
  AttentionPlan& plan_;
  std::set<std::string> missing_;
};

}  // namespace

absl::Status ReadAttentionScales(const v1::AttentionHeader& header, AttentionPlan& plan) {
  for (const auto& [operand, given] : header.scales()) {
    QUANTD_RETURN_IF_ERROR(CheckScaleName(operand, plan.form));
    QUANTD_RETURN_IF_ERROR(CheckScaleValues(operand, given, plan.element));
  }
  return ScaleReader(header, plan).Read();
}

}  // namespace quantd::rpc
