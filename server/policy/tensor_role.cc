#include "server/policy/tensor_role.h"

namespace quantd {

TensorRole ClassifyTensor(const TensorSpec& tensor, std::string_view model_type) {
  if (!IsFloatingPoint(tensor.dtype)) return TensorRole::kOther;
  if (tensor.shape.size() == 3 && HasPiece(tensor.name, {"experts", "block_sparse_moe"})) {
    return TensorRole::kFusedExperts;
  }
  if (tensor.shape.size() != 2 || LastPiece(tensor.name) != "weight") return TensorRole::kOther;
  const std::string_view layer = Parent(tensor.name);
  if (HasOutputLayerName(layer)) return TensorRole::kLmHead;
  if (LastPiece(layer).find("embed") != std::string_view::npos ||
      EndsInPiece(layer, {"wte", "wpe", "shared", "relative_attention_bias"})) {
    return TensorRole::kEmbedding;
  }
  if (HasRouterName(layer)) return TensorRole::kRouter;
  const bool uses_conv1d = model_type == "gpt2" || model_type == "openai-gpt" || model_type == "imagegpt";
  return uses_conv1d && HasConv1dName(layer) ? TensorRole::kConv1dTransposed : TensorRole::kLinear;
}

std::string_view LayerName(std::string_view tensor_name) {
  return tensor_name.ends_with(".weight") ? Parent(tensor_name) : tensor_name;
}

ModuleKind KindOf(TensorRole role) {
  switch (role) {
    case TensorRole::kLinear:
    case TensorRole::kLmHead:
      return ModuleKind::kLinear;
    case TensorRole::kEmbedding:
      return ModuleKind::kEmbedding;
    case TensorRole::kRouter:
      return ModuleKind::kRouter;
    case TensorRole::kFusedExperts:
      return ModuleKind::kFusedExperts;
    case TensorRole::kConv1dTransposed:
      return ModuleKind::kConv1dTransposed;
    case TensorRole::kOther:
      return ModuleKind::kOther;
  }
  __builtin_unreachable();
}

}  // namespace quantd
