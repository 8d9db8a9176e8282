// The inner loops of layers and lookups. simd/products/ implements them once, and is compiled for each
// instruction set. docs/cpu.md draws the layouts that they read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/format/product_rule.h"
#include "kernels/format/recipe.h"

namespace quantd::cpu {

// Any array that a kernel reads may be read this far past its end.
inline constexpr int64_t kSlackBytes = 64;

// Integer codes on both sides. A run is some columns over which neither side's scale changes, and a panel is
// the weights of `panel_outputs` outputs.
struct IntegerForm {
  static constexpr int64_t kStepColumns = 8;

  int64_t columns = 0;
  int64_t run_columns = 0;  // Whole steps.
  int64_t runs = 0;
  int64_t panel_bytes = 0;
  int bits = 8;             // Or 4.
  int code_bias = 0;        // Added to the weights' codes, so that none is negative.
  bool asymmetric = false;  // Whether either side has zeros.
};

struct InputRun {
  float scale = 1;
  float zero = 0;
  int32_t code_sum = 0;
};

struct IntegerRows {
  int64_t count = 0;
  const std::byte* codes = nullptr;  // Signed, and padded with zeros to whole steps.
  int64_t stride = 0;
  const InputRun* runs = nullptr;  // Each row's, one after another.
};

// Where sums are added: a row of them for each input row.
struct Sums {
  float* first = nullptr;
  int64_t stride = 0;
};

struct IntegerKernels {
  int64_t panel_outputs = 0;
  // Whether, for weights of these bits, each four input codes are 16-bit numbers in the order 0, 2, 1, 3.
  bool (*wants_wide_inputs)(int bits) = nullptr;
  void (*multiply)(const IntegerForm& form, const std::byte* panel, const IntegerRows& rows,
                   Sums sums) = nullptr;
};

// How packed codes become the terms of a float sum.
struct TermRule {
  int bits = 8;  // Or 4.
  Recipe recipe;
  int code_bias = 0;
  float code_values[16] = {};       // Of the least codes, which for 4 bits are all.
  bool scaled = true;               // Otherwise the terms are the codes themselves.
  DType scale_dtype = DType::kF32;  // Of packed scales and zeros.
  float global_scale = 1;
  DType term_dtype = DType::kF32;
  bool moderate = true;       // Whether no scale or zero is near the ends of f32's range.
  bool splits_pairs = false;  // Whether a group may end between the two vectors of a pair.
  bool group_is_one_pair = false;
};

// The weights of one panel over one chunk of columns. A pair is two vectors of floats, in columns.
struct PanelChunk {
  static constexpr int64_t kLeastGroupColumns = 16;

  const std::byte* codes = nullptr;
  int64_t pairs = 0;
  int64_t prefetch_bytes = 0;  // From a code to one that is needed soon.

  const int64_t* group_of_vector = nullptr;
  int64_t groups = 0;
  const std::byte* scales = nullptr;  // From the first vector's group on: one for each output in turn.
  const std::byte* zeros = nullptr;   // Likewise, or none.
};

// For one rule.
struct Unpackers {
  static constexpr int64_t kFewRows = 4;

  // Writes a vector of operands for each output in turn, and so on along the columns.
  void (*to_panel)(const TermRule& rule, const PanelChunk& chunk, std::byte* panel) = nullptr;
  // Adds the same bits as `to_panel` and `multiply` would for one input row, but in registers.
  void (*multiply_row)(const TermRule& rule, const PanelChunk& chunk, const std::byte* input,
                       float* sums) = nullptr;
  // Likewise for up to kFewRows. It is null where the registers are too few.
  void (*multiply_few)(const TermRule& rule, const PanelChunk& chunk, const std::byte* tiles, int64_t rows,
                       Sums sums) = nullptr;
};

// Sums of floats, whose operands are f32 or bf16. Inputs lie in tiles of rows: a vector of each row in turn,
// and so on along a chunk of columns.
struct FloatKernels {
  static constexpr int64_t kTileRows = 3;
  static constexpr int64_t kMaxPanelBytes = 32 << 10;

  int64_t lanes = 0;  // The floats in a vector.
  int64_t panel_outputs = 0;
  int64_t operand_bytes = 0;
  int64_t chunk_columns = 0;

  // Writes `pairs` pairs of one row of a tile or panel that is `height` rows high. Past `count` values they
  // are zero.
  void (*pack)(DType dtype, const std::byte* values, int64_t count, int64_t pairs, std::byte* row,
               int64_t height) = nullptr;
  Unpackers (*select)(const TermRule& rule) = nullptr;
  void (*multiply)(const std::byte* panel, int64_t pairs, const std::byte* tiles, int64_t rows,
                   Sums sums) = nullptr;
};

// The arguments of FinishProduct for some outputs of one row.
struct Finishing {
  Formula formula = Formula::kDequantized;
  DType weights = DType::kF32;
  DType output = DType::kF32;
  float input_scale = 1;
  const float* weight_scales = nullptr;  // Without them, each is 1.
  const float* bias = nullptr;
};

// Some bags of a LookupJob, and their table.
struct BagRange {
  const std::byte* table = nullptr;
  int64_t row_bytes = 0;
  int64_t columns = 0;

  int64_t first = 0;
  int64_t end = 0;
  const int64_t* offsets = nullptr;
  const int64_t* indices = nullptr;
  const float* sample_weights = nullptr;
  bool mean = false;
  float* output = nullptr;
};

// The loops that no dot-product instruction would help.
struct RowKernels {
  void (*finish)(const Finishing& finishing, const float* sums, int64_t count, std::byte* output) = nullptr;
  void (*pool)(Element element, const BagRange& bags) = nullptr;
};

#define QUANTD_DECLARE_PRODUCT_KERNELS(name)   \
  namespace name {                             \
  extern const IntegerKernels kIntegerKernels; \
  extern const FloatKernels kFloatKernels;     \
  extern const RowKernels kRowKernels;         \
  }

// An extension of a set defines only the kernels that it changes.
QUANTD_DECLARE_PRODUCT_KERNELS(baseline)
QUANTD_DECLARE_PRODUCT_KERNELS(avx2)
QUANTD_DECLARE_PRODUCT_KERNELS(avx2_vnni)
QUANTD_DECLARE_PRODUCT_KERNELS(avx512)
QUANTD_DECLARE_PRODUCT_KERNELS(avx512_vnni)
QUANTD_DECLARE_PRODUCT_KERNELS(avx512_bf16)
QUANTD_DECLARE_PRODUCT_KERNELS(neon)
QUANTD_DECLARE_PRODUCT_KERNELS(neon_dot)
#undef QUANTD_DECLARE_PRODUCT_KERNELS

}  // namespace quantd::cpu
