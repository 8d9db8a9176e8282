#include "server/policy/tensor_role.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

using Words = std::initializer_list<absl::string_view>;

bool IsOneOf(absl::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

class DottedName {
 public:
  explicit DottedName(std::string_view name) : pieces_(absl::StrSplit(AbslView(name), '.')) {}

  absl::string_view last() const { return pieces_.back(); }
  absl::string_view owner() const { return pieces_.size() < 2 ? "" : pieces_[pieces_.size() - 2]; }
  bool HasPiece(Words words) const {
    return std::ranges::any_of(pieces_, [&](absl::string_view piece) { return IsOneOf(piece, words); });
  }

 private:
  std::vector<absl::string_view> pieces_;
};

}  // namespace

bool HasConv1dName(std::string_view tensor_name) {
  return IsOneOf(DottedName(tensor_name).owner(), {"c_attn", "q_attn", "c_proj", "c_fc"});
}

TensorRole ClassifyTensor(const TensorSpec& tensor, std::string_view model_type) {
  if (!IsFloatingPoint(tensor.dtype)) return TensorRole::kOther;
  const DottedName name(tensor.name);
  const absl::string_view owner = name.owner();
  if (tensor.shape.size() == 3 && name.HasPiece({"experts", "block_sparse_moe"}))
    return TensorRole::kFusedExperts;
  if (tensor.shape.size() != 2 || name.last() != "weight") return TensorRole::kOther;
  if (IsOneOf(owner, {"lm_head", "embed_out"})) return TensorRole::kLmHead;
  if (absl::StrContains(owner, "embed") ||
      IsOneOf(owner, {"wte", "wpe", "shared", "relative_attention_bias"})) {
    return TensorRole::kEmbedding;
  }
  if (IsOneOf(owner, {"gate", "shared_expert_gate"}) || name.HasPiece({"router"})) return TensorRole::kRouter;
  if (IsOneOf(AbslView(model_type), {"gpt2", "openai-gpt", "imagegpt"}) && HasConv1dName(tensor.name)) {
    return TensorRole::kConv1dTransposed;
  }
  return TensorRole::kLinear;
}

}  // namespace quantd
