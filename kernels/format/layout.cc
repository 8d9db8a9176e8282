#include "kernels/format/layout.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

DType PlainDType(const Recipe& recipe) {
  if (recipe.rule == Rule::kCast) return CastTarget(recipe);
  if (recipe.element == Element::kE4M3) return DType::kF8E4M3;
  if (recipe.element == Element::kE5M2) return DType::kF8E5M2;
  if (recipe.element == Element::kE2M1) return DType::kU8;
  return TraitsOf(recipe.element).min < 0 ? DType::kI8 : DType::kU8;
}

int WordBits(Packing packing, const CodeStorage& codes) {
  if (packing == Packing::kFused) return 16;  // FBGEMM's operator keeps the f16 scale aligned.
  if (packing == Packing::kOffset32) return 32;
  return std::max({8, codes.bits, 8 * codes.transposed_word_bytes});
}

}  // namespace

int64_t ColumnMultiple(const Scheme& scheme) {
  const bool any_width = scheme.block.partial || scheme.block.columns == Block::kWhole;
  const CodeStorage codes = MakeRecipe(scheme, DType::kF32).codes;
  const int64_t unit = IsHqq(scheme.rule) ? 32 : WordBits(scheme.packing, codes) / codes.bits;
  return std::lcm(any_width ? 1 : scheme.block.columns, unit);
}

absl::StatusOr<int64_t> TensorBytes(DType dtype, std::span<const int64_t> shape) {
  int64_t bits = DTypeBits(dtype);
  bool empty = false;
  for (const int64_t dimension : shape) {
    if (dimension < 0) {
      return Error(Reason::kInvalidShape,
                   absl::StrFormat("shape %s has a negative dimension", FormatShape(shape)));
    }
    // An empty tensor's other dimensions are bounded too, since row sizes are computed from them.
    empty = empty || dimension == 0;
    if (__builtin_mul_overflow(bits, std::max<int64_t>(dimension, 1), &bits) || bits / 8 > kMaxTensorBytes) {
      return Error(Reason::kSizeOverflow,
                   absl::StrFormat("the size of shape %s in %s overflows; a tensor can be at most %s",
                                   FormatShape(shape), DTypeName(dtype), FormatBytes(kMaxTensorBytes)));
    }
  }
  return empty ? 0 : CeilDiv(bits, 8);
}

absl::StatusOr<Layout> Layout::Create(const Scheme& scheme, DType dtype, std::span<const int64_t> shape) {
  if (!IsWorkingFloat(dtype)) {
    return Error(
        Reason::kUnsupportedDtype,
        absl::StrFormat("dtype %s cannot be quantized; it must be F32, BF16 or F16", DTypeName(dtype)));
  }
  if (shape.size() != 2 || shape[1] == 0) {
    return Error(
        Reason::kInvalidShape,
        absl::StrFormat("shape %s cannot be quantized; it must be [rows, columns] with at least one column",
                        FormatShape(shape)));
  }
  QUANTD_RETURN_IF_ERROR(TensorBytes(dtype, shape).status());
  if (const int64_t multiple = ColumnMultiple(scheme); shape[1] % multiple != 0) {
    return Error(Reason::kIndivisibleShape,
                 absl::StrFormat("shape %s has %d columns, but the scheme needs a multiple of %d",
                                 FormatShape(shape), shape[1], multiple));
  }
  if (shape[0] == 0 && (scheme.block.rows == Block::kWhole || IsTwoLevel(scheme.rule))) {
    return Error(Reason::kInvalidShape,
                 absl::StrFormat("shape %s has no rows, but the scheme stores a scale over all of them",
                                 FormatShape(shape)));
  }
  return Layout(scheme, dtype, shape[0], shape[1]);
}

Layout::Layout(const Scheme& scheme, DType dtype, int64_t rows, int64_t columns)
    : scheme_(scheme), recipe_(MakeRecipe(scheme, dtype)), rows_(rows), columns_(columns) {
  AddCodes();
  if (scheme.rule != Rule::kCast && scheme.packing != Packing::kFused) AddScales();
}

void Layout::AddCodes() {
  if (const int word_bytes = recipe_.codes.transposed_word_bytes; word_bytes > 0) {
    const DType word = word_bytes == 4 ? DType::kI32 : word_bytes == 2 ? DType::kI16 : PlainDType(recipe_);
    AddTransposedPart("data", word, code_row_bytes() / word_bytes);
  } else if (recipe_.packing == Packing::kPlain) {
    AddRowMajorPart("data", PlainDType(recipe_), 1, columns_);
  } else if (recipe_.packing == Packing::kOffset32) {
    AddRowMajorPart("data", DType::kI32, 1, code_row_bytes() / 4);
  } else {
    const int64_t trailer_bytes = recipe_.packing == Packing::kFused ? 2 * StoredScaleBytes(recipe_) : 0;
    AddRowMajorPart("data", DType::kU8, 1, code_row_bytes() + trailer_bytes);
  }
}

void Layout::AddScales() {
  // The libraries that read e8m0 scales expect plain bytes.
  const DType dtype = recipe_.scale_storage == DType::kF8E8M0 ? DType::kU8 : recipe_.scale_storage;
  if (recipe_.packing == Packing::kTinygemm) {
    AddTransposedPart("scale_and_zero", dtype, blocks_per_row());
    parts_.back().shape.push_back(2);
    parts_.back().record_bytes *= 2;
    parts_.back().plane_bytes *= 2;
    return;
  }
  const auto add = [&](std::string_view name) {
    if (recipe_.codes.transposed_word_bytes > 0) {
      AddTransposedPart(name, dtype, blocks_per_row());
    } else {
      AddRowMajorPart(name, dtype, blocks_span_all_rows() ? Part::kEveryRow : block_rows(), blocks_per_row());
    }
  };
  add("scale");
  if (recipe_.zero == Zero::kInt) {
    AddRowMajorPart("zero", DType::kI32, row_multiple(), blocks_per_row());
  } else if (recipe_.zero != Zero::kNone) {
    add("zero");
  } else if (IsTwoLevel(recipe_.rule)) {
    AddRowMajorPart("global_scale", DType::kF32, Part::kEveryRow, 1);
    parts_.back().shape = {1};
  }
}

void Layout::AddTransposedPart(std::string_view name, DType dtype, int64_t columns) {
  const int64_t record_bytes = DTypeBits(dtype) / 8;
  parts_.push_back({.name = name,
                    .dtype = dtype,
                    .shape = {columns, rows_},
                    .planes = columns,
                    .record_bytes = record_bytes,
                    .plane_bytes = rows_ * record_bytes});
}

void Layout::AddRowMajorPart(std::string_view name, DType dtype, int64_t rows_per_record, int64_t columns) {
  const int64_t records = CeilDiv(rows_, rows_per_record);
  const int64_t record_bytes = columns * DTypeBits(dtype) / 8;
  parts_.push_back({.name = name,
                    .dtype = dtype,
                    .shape = {records, columns},
                    .rows_per_record = rows_per_record,
                    .record_bytes = record_bytes,
                    .plane_bytes = records * record_bytes});
}

int64_t Layout::row_multiple() const {
  if (recipe_.zero == Zero::kInt) return 32 / recipe_.codes.bits;  // Their zeros share a word.
  return blocks_span_all_rows() ? 1 : block_rows();
}

RangeNeed Layout::range_need() const {
  if (IsTwoLevel(recipe_.rule)) return RangeNeed::kTensor;
  if (!blocks_span_all_rows() || recipe_.rule == Rule::kGiven) return RangeNeed::kNone;
  return scheme_.block.columns == Block::kWhole ? RangeNeed::kTensor : RangeNeed::kColumns;
}

int64_t Layout::output_bytes() const {
  int64_t bytes = 0;
  for (const Part& part : parts_) bytes += part.bytes();
  return bytes;
}

}  // namespace quantd
