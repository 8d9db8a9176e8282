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
  return TraitsOf(recipe.element).min < 0 ? DType::kI8 : DType::kU8;
}

int64_t CodesPerWord(const Scheme& scheme) {
  const int bits = TraitsOf(scheme.element).bits;
  switch (scheme.packing) {
    case Packing::kPlain:
      return 1;
    case Packing::kTinygemm:
      return 8 / bits;
    case Packing::kFused:
      return 16 / bits;  // FBGEMM's operator keeps the f16 scale aligned.
    case Packing::kOffset32:
      return 32 / bits;
  }
  __builtin_unreachable();
}

}  // namespace

int64_t ColumnMultiple(const Scheme& scheme) {
  const bool any_width = scheme.block.partial || scheme.block.columns == Block::kWhole;
  return std::lcm(any_width ? 1 : scheme.block.columns, CodesPerWord(scheme));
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
  return Layout(scheme, dtype, shape[0], shape[1]);
}

Layout::Layout(const Scheme& scheme, DType dtype, int64_t rows, int64_t columns)
    : scheme_(scheme), recipe_(MakeRecipe(scheme, dtype)), rows_(rows), columns_(columns) {
  const int64_t code_bytes = columns * recipe_.codes.bits / 8;
  const int64_t pair_bytes = 2 * WorkingFloatBytes(recipe_.scale_storage);
  switch (scheme.packing) {
    case Packing::kPlain:
      AddRowMajorPart("data", PlainDType(recipe_), 1, columns);
      if (scheme.rule != Rule::kCast)
        AddRowMajorPart("scale", recipe_.scale_storage, block_rows(), blocks_per_row());
      break;
    case Packing::kOffset32:
      AddRowMajorPart("data", DType::kI32, 1, code_bytes / 4);
      AddRowMajorPart("scale", recipe_.scale_storage, block_rows(), blocks_per_row());
      break;
    case Packing::kFused:
      AddRowMajorPart("data", DType::kU8, 1, code_bytes + pair_bytes);
      break;
    case Packing::kTinygemm:
      AddRowMajorPart("data", DType::kU8, 1, code_bytes);
      parts_.push_back({.name = "scale_and_zero",
                        .dtype = recipe_.scale_storage,
                        .shape = {blocks_per_row(), rows, 2},
                        .planes = blocks_per_row(),
                        .record_bytes = pair_bytes,
                        .plane_bytes = rows * pair_bytes});
      break;
  }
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

int64_t Layout::RowsPerSlab(int64_t bytes) const {
  return std::max<int64_t>(bytes / input_row_bytes() / block_rows(), 1) * block_rows();
}

int64_t Layout::output_bytes() const {
  int64_t bytes = 0;
  for (const Part& part : parts_) bytes += part.bytes();
  return bytes;
}

}  // namespace quantd
