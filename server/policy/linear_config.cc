#include "server/policy/linear_config.h"

#include <array>

#include "absl/strings/str_format.h"
#include "server/policy/given_scales.h"

namespace quantd {
namespace {

using enum LinearType;

constexpr auto kActions = std::to_array<Action>({
    {"W8A16_STATIC", kW8A16, Activation::kNone},
    {"W8A16_DYNAMIC", kW8A16, Activation::kNone},
    {"W8A8_DYNAMIC", kW8A8, Activation::kDynamic},
    {"W8A8_STATIC", kW8A8, Activation::kStatic},
    {"W4A8_DYNAMIC", kW4A8, Activation::kDynamic},
    {"W4A8_STATIC", kW4A8, Activation::kStatic},
    {"FP8", kFp8, Activation::kDynamic},
    {"MXFP4", kMxfp4, Activation::kDynamic},
});

std::optional<Granularity> ReadGranularity(const JsonField& field) {
  constexpr auto kNames = std::to_array<std::string_view>({"PER_TENSOR", "PER_SAMPLE", "PER_GROUP"});
  if (!field) return std::nullopt;
  return static_cast<Granularity>(field.Choice("granularity", kNames));
}

bool ReadAsymmetric(const JsonField& field) {
  constexpr auto kNames = std::to_array<std::string_view>({"SYMMETRIC", "ASYMMETRIC"});
  return field && field.Choice("scheme", kNames) == 1;
}

std::optional<DType> ReadOutDtype(const JsonField& field) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"float16", "bfloat16", "float32", "fp16", "bf16", "fp32"});
  constexpr std::array kTypes = {DType::kF16, DType::kBF16, DType::kF32};
  if (!field) return std::nullopt;
  return kTypes[field.Choice("dtype", kNames) % kTypes.size()];
}

absl::Status Refuse(const Action& action, std::string_view problem) {
  return Error(Reason::kInvalidPolicy, absl::StrFormat("%s %s", action.name, problem));
}

absl::Status Check(const Action& action, const LinearOptions& options) {
  if (action.type == kMxfp4 && !options.group_size) {
    return Refuse(action, "needs the option weight_group_size; 32 is the usual one");
  }
  if (options.weight_scale.empty()) {
    if (!options.weight_offset.empty())
      return Refuse(action, "has a weight_offset, which needs a weight_scale");
    if (options.weight_granularity == Granularity::kGroup && !options.group_size) {
      return Refuse(action, "has PER_GROUP weights, which need the option weight_group_size");
    }
  }
  if (action.type != kFp8 && action.type != kMxfp4) return absl::OkStatus();
  if (options.activation_asymmetric)
    return Refuse(action, "takes only SYMMETRIC as its dynamic_quant_scheme");
  if (!options.activation_scale.empty() || !options.activation_offset.empty()) {
    return Refuse(action,
                  "has only dynamic activations, so it takes no activation_scale or activation_offset");
  }
  if (action.type == kMxfp4 && options.activation_granularity != Granularity::kGroup) {
    return Refuse(action,
                  "needs PER_GROUP activations; dynamic_quant_granularity, or else weight_quant_granularity, "
                  "says otherwise");
  }
  return absl::OkStatus();
}

// Such as "int8-g128-asym".
std::string PresetName(std::string_view element, Granularity granularity, std::optional<int64_t> group_size,
                       bool asymmetric) {
  const std::string block = granularity == Granularity::kGroup
                                ? absl::StrFormat("g%d", group_size.value_or(0))
                            : granularity == Granularity::kSample ? "row"
                                                                  : "tensor";
  return absl::StrFormat("%s-%s%s", element, block, asymmetric ? "-asym" : "");
}

Operand StaticOperand(std::string_view element, const std::vector<float>& scale,
                      const std::vector<float>& offset) {
  const bool per_row = scale.size() > 1 || offset.size() > 1;
  const std::string name =
      PresetName(element, per_row ? Granularity::kSample : Granularity::kTensor, {}, !offset.empty());
  return {.preset = name + "-static", .scale = scale, .offset = offset, .needs_scale = scale.empty()};
}

std::string WhyNoPreset(const LinearConfig& config) {
  const LinearOptions& options = config.options;
  const LinearType type = config.action.type;
  const bool computed = options.weight_scale.empty();
  if ((type == kFp8 || type == kMxfp4) &&
      (computed ? options.weight_asymmetric : !options.weight_offset.empty())) {
    return "float weights cannot be asymmetric";
  }
  if (type == kMxfp4 && (!computed || options.weight_granularity != Granularity::kGroup)) {
    return "MXFP4 weights must be PER_GROUP, with computed scales";
  }
  if (options.activation_granularity == Granularity::kGroup && !options.group_size) {
    return "PER_GROUP activations need weight_group_size";
  }
  return "";
}

}  // namespace

std::optional<Action> ReadAction(const JsonField& field) {
  if (!field) return std::nullopt;
  std::vector<std::string_view> names;
  names.reserve(kActions.size() + 1);
  for (const Action& action : kActions) names.push_back(action.name);
  names.emplace_back("DISABLED");
  const size_t index = field.Choice("action", names);
  return index < kActions.size() ? std::optional(kActions[index]) : std::nullopt;
}

LinearOptions ReadLinearOptions(const JsonField& field) {
  field.AllowKeys({"weight_scale", "weight_offset", "weight_quant_granularity", "weight_quant_scheme",
                   "weight_group_size", "dynamic_quant_granularity", "dynamic_quant_scheme",
                   "activation_scale", "activation_offset", "out_dtype", "weight_transposed",
                   "weight_int4_pack_dim"});
  LinearOptions options;
  if (!field) return options;
  options.weight_scale = ReadScale(field["weight_scale"]);
  options.weight_offset = ReadOffset(field["weight_offset"], options.weight_scale);
  options.weight_granularity = ReadGranularity(field["weight_quant_granularity"]);
  options.weight_asymmetric = ReadAsymmetric(field["weight_quant_scheme"]);
  options.activation_granularity = ReadGranularity(field["dynamic_quant_granularity"]);
  options.activation_asymmetric = ReadAsymmetric(field["dynamic_quant_scheme"]);
  options.activation_scale = ReadScale(field["activation_scale"]);
  options.activation_offset = ReadOffset(field["activation_offset"], options.activation_scale);
  options.out_dtype = ReadOutDtype(field["out_dtype"]);
  if (const JsonField size = field["weight_group_size"]) {
    options.group_size = size.Integer();
    if (*options.group_size <= 0)
      size.Fail(absl::StrFormat("it is %d, but must be positive", *options.group_size));
  }
  // Layout hints that TensorCast never reads either: a weight is always [outputs, inputs].
  field["weight_transposed"].Boolean();
  if (const JsonField dimension = field["weight_int4_pack_dim"]) {
    if (dimension.Integer() != 0 && dimension.Integer() != 1) dimension.Fail("it must be 0 or 1");
  }
  return options;
}

absl::StatusOr<LinearConfig> MakeLinearConfig(const Action& action, LinearOptions options) {
  LinearConfig config{.action = action};
  Activation& activation = config.action.activation;
  if (activation != Activation::kNone && !options.activation_scale.empty()) activation = Activation::kStatic;
  const auto note_unused = [&](bool given, std::string_view name) {
    if (given) config.unused.push_back(name);
  };
  note_unused(activation != Activation::kDynamic && options.activation_granularity,
              "dynamic_quant_granularity");
  note_unused(activation != Activation::kDynamic && options.activation_asymmetric, "dynamic_quant_scheme");
  note_unused(activation != Activation::kStatic && !options.activation_scale.empty(), "activation_scale");
  note_unused(activation != Activation::kStatic && !options.activation_offset.empty(), "activation_offset");

  if (action.type == kMxfp4 && !options.weight_granularity) options.weight_granularity = Granularity::kGroup;
  if (!options.activation_granularity) {
    options.activation_granularity = options.weight_granularity.value_or(Granularity::kTensor);
  }
  if (options.weight_scale.empty() && !options.weight_granularity)
    options.weight_granularity = Granularity::kTensor;
  QUANTD_RETURN_IF_ERROR(Check(action, options));

  if (activation != Activation::kDynamic) {
    options.activation_granularity.reset();
    options.activation_asymmetric = false;
  }
  if (activation != Activation::kStatic) options.activation_scale = options.activation_offset = {};
  const bool groups = (options.weight_scale.empty() && options.weight_granularity == Granularity::kGroup) ||
                      options.activation_granularity == Granularity::kGroup;
  note_unused(options.group_size && !groups, "weight_group_size (weight_quant_granularity is not PER_GROUP)");
  config.options = std::move(options);
  return config;
}

Treatment TreatmentFor(const LinearConfig& config) {
  const LinearOptions& options = config.options;
  Treatment treatment{.label = std::string(config.action.name),
                      .out_dtype = options.out_dtype,
                      .problem = WhyNoPreset(config)};
  if (!treatment.problem.empty()) return treatment;

  const LinearType type = config.action.type;
  const std::string_view activations = type == kFp8 ? "fp8" : type == kMxfp4 ? "mxfp4" : "int8";
  const std::string_view weights = type == kW4A8 ? "int4" : activations;
  if (options.weight_scale.empty()) {
    treatment.SetWeights(
        PresetName(weights, *options.weight_granularity, options.group_size, options.weight_asymmetric));
  } else {
    treatment.weights = StaticOperand(weights, options.weight_scale, options.weight_offset);
    treatment.SetWeights(std::string(treatment.weights.preset));
  }
  if (config.action.activation == Activation::kStatic) {
    treatment.activations = StaticOperand(activations, options.activation_scale, options.activation_offset);
  } else if (config.action.activation == Activation::kDynamic) {
    treatment.activations.preset = PresetName(activations, *options.activation_granularity,
                                              options.group_size, options.activation_asymmetric);
  }
  return treatment;
}

}  // namespace quantd
