// A checkpoint has no module types, so what each tensor is must be guessed from its name and shape.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/format/dtype.h"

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

// Whether the name is one that GPT-2 gives its transposed weights, and other models give to true Linears.
bool HasConv1dName(std::string_view tensor_name);

}  // namespace quantd
