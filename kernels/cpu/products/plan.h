// Which of three forms a layer's weights take, and the sizes of that form. It depends on no value, and on
// nothing about a call.
#pragma once

#include <cstdint>

#include "kernels/cpu/instruction_sets.h"
#include "kernels/format/layout.h"
#include "kernels/format/product.h"

namespace quantd::cpu {

enum class Form : uint8_t {
  kIntegers,  // Panels of codes that meet the input's codes.
  kFloats,    // Panels of codes that are unpacked to floats.
  kStored,    // The parts as they came: for tables, and for groups that do not fill vectors.
};

struct FloatForm {
  int64_t padded_columns = 0;  // Whole vectors of codes.
  int64_t group_columns = 0;
  int64_t groups = 0;
  int64_t panel_code_bytes = 0;
  int64_t panel_scale_bytes = 0;  // The zeros, if there are any, take as many.
  bool has_zeros = false;
  TermRule rule;  // Packing sets the fields that depend on values.
};

struct Plan {
  Form form = Form::kStored;
  int64_t panel_outputs = 0;
  int64_t panels = 0;
  IntegerForm integers;
  FloatForm floats;

  // Whether each row's one scale multiplies the finished sum, rather than the terms.
  bool weight_scales_apart = false;
  bool input_scales_apart = false;
  Formula finish = Formula::kDequantized;  // For FinishProduct.
  bool weights_fit_bf16 = false;           // Whether bf16 holds all their terms.
  bool quantized_inputs_fit_bf16 = false;

  int64_t data_bytes = 0;   // Of codes, scales and zeros.
  int64_t total_bytes = 0;  // With all else that is kept.
};

// What both sides are dequantized to, for a float sum.
DType TermDType(const Layout& layout, const Product& product);

Plan MakePlan(const InstructionSet& set, const Layout& layout, const Product& product);

}  // namespace quantd::cpu
