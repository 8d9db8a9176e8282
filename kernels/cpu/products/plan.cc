#include "kernels/cpu/products/plan.h"

#include <numeric>

namespace quantd::cpu {
namespace {

bool IsInteger(Element element) { return !TraitsOf(element).is_float(); }
int PackedBits(Element element) { return TraitsOf(element).bits <= 4 ? 4 : 8; }
int CodeBias(Element element) {
  return IsInteger(element) && TraitsOf(element).min < 0 ? TraitsOf(element).max + 1 : 0;
}

// The columns that share a scale, or 0 if a whole row does.
int64_t GroupColumns(const Scheme& scheme, int64_t columns) {
  return scheme.block.columns < columns ? scheme.block.columns : 0;
}

// Such terms are not rounded, but for an error that f32 sums have anyway, so their scales can be factored
// out.
bool SumsUnroundedValues(const Layout& layout, const Product& product) {
  return TermDType(layout, product) == DType::kF32 &&
         (product.formula == Formula::kDequantized || product.formula == Formula::kDequantizedF32);
}

bool IsCodeTimesRowScale(const Scheme& scheme, int64_t columns) {
  return GroupColumns(scheme, columns) == 0 && scheme.zero == Zero::kNone && !IsTwoLevel(scheme.rule);
}

// A code has at most 8 significant bits, and a power of two adds none.
bool TermsFitBF16(const Scheme& scheme, bool scales_apart, DType term_dtype) {
  return (scales_apart && scheme.zero == Zero::kNone) || term_dtype == DType::kBF16 ||
         (term_dtype == DType::kF32 && IsMx(scheme.rule));
}

bool PlanIntegers(const IntegerKernels& kernels, const Layout& layout, const Product& product, Plan& plan) {
  const bool exact = product.formula == Formula::kIntegerSum;
  if (IntegerRunColumns(layout, product) == 0 || !(exact || SumsUnroundedValues(layout, product)))
    return false;
  const Scheme& weights = layout.scheme();
  const Scheme& inputs = *product.activations;
  const bool whole_zeros =
      weights.zero == Zero::kNone || weights.zero == Zero::kInt || weights.zero == Zero::kOffset;
  const bool signed_bytes = inputs.packing == Packing::kPlain && TraitsOf(inputs.element).min < 0;
  const int64_t run =
      std::gcd(GroupColumns(weights, layout.columns()), GroupColumns(inputs, layout.columns()));
  if (!whole_zeros || !signed_bytes || run % PanelChunk::kLeastGroupColumns != 0) return false;

  const int64_t padded_columns = RoundUp(layout.columns(), IntegerForm::kStepColumns);
  IntegerForm& form = plan.integers;
  form = {.columns = layout.columns(),
          .run_columns = run == 0 ? padded_columns : run,
          .bits = PackedBits(weights.element),
          .code_bias = CodeBias(weights.element),
          .asymmetric = weights.zero != Zero::kNone || inputs.zero != Zero::kNone};
  form.runs = CeilDiv(form.columns, form.run_columns);
  form.panel_bytes =
      kernels.panel_outputs * (form.runs * (form.asymmetric ? 12 : 4) + padded_columns * form.bits / 8);

  plan.form = Form::kIntegers;
  plan.panel_outputs = kernels.panel_outputs;
  plan.panels = CeilDiv(layout.rows(), plan.panel_outputs);
  plan.weight_scales_apart = plan.input_scales_apart = exact;
  plan.data_bytes = plan.panels * form.panel_bytes;
  return true;
}

TermRule RuleFor(const Layout& layout, const Product& product, bool scales_apart) {
  const Recipe& recipe = layout.recipe();
  TermRule rule{.bits = PackedBits(recipe.element), .recipe = recipe, .code_bias = CodeBias(recipe.element)};
  for (uint32_t code = 0; code < 16; ++code) {
    rule.code_values[code] = IsInteger(recipe.element)
                                 ? static_cast<float>(static_cast<int>(code) - rule.code_bias)
                                 : DecodeFloat<float>(TraitsOf(recipe.element), code);
  }
  rule.scaled = !scales_apart || rule.bits == 4 || recipe.zero != Zero::kNone;
  // bf16 holds every scale of one byte.
  rule.scale_dtype = IsWorkingFloat(recipe.scale_storage) ? recipe.scale_storage : DType::kBF16;
  rule.term_dtype = TermDType(layout, product);
  return rule;
}

bool PlanFloats(const InstructionSet& set, const Layout& layout, const Product& product, Plan& plan) {
  const Recipe& recipe = layout.recipe();
  const int64_t group = GroupColumns(layout.scheme(), layout.columns());
  // Only tables of nibbles can round a code less its zero.
  const bool rounds_bytes =
      recipe.zero == Zero::kCode && PackedBits(recipe.element) == 8 && recipe.scale_storage != DType::kF32;
  if (group % PanelChunk::kLeastGroupColumns != 0 || rounds_bytes) return false;

  const bool sums_codes = !SumsValues(product.formula) && product.formula != Formula::kBlockScaledCodes;
  const bool unrounded = SumsUnroundedValues(layout, product);
  const DType term_dtype = TermDType(layout, product);
  plan.weight_scales_apart =
      sums_codes || (unrounded && IsCodeTimesRowScale(layout.scheme(), layout.columns()));
  plan.weights_fit_bf16 = TermsFitBF16(layout.scheme(), plan.weight_scales_apart, term_dtype);
  if (const std::optional<Scheme>& inputs = product.activations) {
    plan.input_scales_apart =
        sums_codes || (unrounded && plan.weights_fit_bf16 && IsCodeTimesRowScale(*inputs, layout.columns()));
    plan.quantized_inputs_fit_bf16 = TermsFitBF16(*inputs, plan.input_scales_apart, term_dtype);
  }
  if (unrounded) plan.finish = Formula::kScaledCodes;

  const int64_t lanes = set.floats->lanes;
  FloatForm& form = plan.floats;
  form.rule = RuleFor(layout, product, plan.weight_scales_apart);
  form.rule.splits_pairs = group % (2 * lanes) != 0;
  form.rule.group_is_one_pair = group == 2 * lanes;
  form.padded_columns = RoundUp(layout.columns(), lanes * 32 / form.rule.bits);
  form.group_columns = group == 0 ? form.padded_columns : group;
  form.groups = CeilDiv(form.padded_columns, form.group_columns);
  form.has_zeros = recipe.zero != Zero::kNone;
  form.panel_code_bytes = plan.panel_outputs * form.padded_columns * form.rule.bits / 8;
  form.panel_scale_bytes =
      form.rule.scaled ? plan.panel_outputs * form.groups * WorkingFloatBytes(form.rule.scale_dtype) : 0;

  plan.form = Form::kFloats;
  plan.data_bytes = plan.panels * (form.panel_code_bytes + (form.has_zeros ? 2 : 1) * form.panel_scale_bytes);
  plan.total_bytes = form.padded_columns / lanes * static_cast<int64_t>(sizeof(int64_t));
  return true;
}

}  // namespace

DType TermDType(const Layout& layout, const Product& product) {
  // Scales of blocks may as well meet the codes as their sums.
  if (product.formula == Formula::kBlockScaledCodes) return DType::kF32;
  return OperandDType(product.formula, layout.recipe().input);
}

Plan MakePlan(const InstructionSet& set, const Layout& layout, const Product& product) {
  Plan plan{.panel_outputs = set.floats->panel_outputs,
            .panels = CeilDiv(layout.rows(), set.floats->panel_outputs),
            .finish = product.formula};
  if (IsTable(layout) ||
      !(PlanIntegers(*set.integers, layout, product, plan) || PlanFloats(set, layout, product, plan))) {
    plan.floats.padded_columns = RoundUp(layout.columns(), 2 * set.floats->lanes);
    plan.data_bytes = layout.output_bytes();
  }
  plan.total_bytes += plan.data_bytes + kSlackBytes;
  if (plan.weight_scales_apart)
    plan.total_bytes += layout.rows() * static_cast<int64_t>(sizeof(float)) + kSlackBytes;
  return plan;
}

}  // namespace quantd::cpu
