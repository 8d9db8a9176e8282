// TensorCast's actions and their options.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "server/policy/json_field.h"
#include "server/policy/treatment.h"

namespace quantd {

enum class LinearType : uint8_t { kW8A16, kW8A8, kW4A8, kFp8, kMxfp4 };
enum class Granularity : uint8_t { kTensor, kSample, kGroup };
enum class Activation : uint8_t { kNone, kStatic, kDynamic };

struct Action {
  std::string_view name;
  LinearType type = LinearType::kW8A16;
  Activation activation = Activation::kNone;
};

// As the user wrote them. Scales and offsets are empty if they were not given.
struct LinearOptions {
  std::vector<float> weight_scale;
  std::vector<float> weight_offset;
  std::optional<Granularity> weight_granularity;
  bool weight_asymmetric = false;
  std::optional<int64_t> group_size;
  std::optional<Granularity> activation_granularity;
  bool activation_asymmetric = false;
  std::vector<float> activation_scale;
  std::vector<float> activation_offset;
  std::optional<DType> out_dtype;
};

// An action with its options checked, their defaults filled in, and those that it has no use for cleared.
struct LinearConfig {
  Action action;
  LinearOptions options;
  std::vector<std::string_view> unused;  // The names of options that change nothing.
};

// Nothing for DISABLED, which is also the default.
std::optional<Action> ReadAction(const JsonField& field);
LinearOptions ReadLinearOptions(const JsonField& field);

absl::StatusOr<LinearConfig> MakeLinearConfig(const Action& action, LinearOptions options);
Treatment TreatmentFor(const LinearConfig& config);

}  // namespace quantd
