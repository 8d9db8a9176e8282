// What a rule does to the layers that it decides, in terms that no longer depend on its dialect.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/format/presets.h"

namespace quantd {

// How one side of a product is quantized.
struct Operand {
  std::string preset;        // Empty if it is not quantized.
  std::vector<float> scale;  // If given: one, or one for each row or column.
  std::vector<float> offset;
  bool needs_scale = false;  // Whether it is static and none was given.
};

// The weights of [rows, columns] that a torchao string takes; it leaves others alone.
struct ShapeRule {
  int64_t least_columns = 0;
  int64_t column_multiple = 1;
  int64_t row_multiple = 1;
  int64_t either_multiple = 1;

  // What the shape lacks, or nothing.
  std::string Objection(int64_t rows, int64_t columns) const;
};

struct Treatment {
  std::string label;  // As the user named it: an action, a preset or a group.
  Operand weights;
  Operand activations;
  std::optional<Scheme> scheme;  // Of the weights. Absent if they have no preset; `problem` then says why.
  std::optional<DType> out_dtype;
  ShapeRule shape_rule;
  std::string problem;         // Why no layer can be made this way, or nothing.
  bool keeps_weights = false;  // A compressed-tensors group may name layers and quantize none of them.

  bool usable() const { return scheme.has_value() && problem.empty(); }

  // Sets the weights' preset and scheme; or, if there is no such preset, `problem`.
  void SetWeights(std::string_view preset);
};

// A preset named directly, with the activations that its runtime pairs it with.
Treatment TreatmentFor(const Preset& preset);

}  // namespace quantd
