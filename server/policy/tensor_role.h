// A checkpoint has no module types, so what each tensor is must be guessed from its name and shape.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/format/dtype.h"
#include "server/policy/layer.h"

namespace quantd {

struct TensorSpec {
  std::string name;
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
};

// The numbers are those of quantd.v1.TensorRole.
enum class TensorRole : uint8_t {
  kLinear = 1,
  kLmHead,
  kEmbedding,
  kRouter,
  kFusedExperts,
  kConv1dTransposed,
  kOther,
};

// `model_type` is from the model's config, or empty. The rules are in docs/layer-configs.md.
TensorRole ClassifyTensor(const TensorSpec& tensor, std::string_view model_type);

// The name that rules see: the tensor's, without ".weight".
std::string_view LayerName(std::string_view tensor_name);

ModuleKind KindOf(TensorRole role);

}  // namespace quantd
