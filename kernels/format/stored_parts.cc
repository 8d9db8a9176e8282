#include "kernels/format/stored_parts.h"

#include <cmath>
#include <cstring>

#include "kernels/format/value_rule.h"

namespace quantd {
namespace {

// Item `index` of a row's items of `bytes` each, which a transposed part spreads over its planes.
int64_t OffsetOf(const Layout& layout, size_t part_index, int64_t row, int64_t index, int64_t bytes) {
  const Part& part = layout.parts()[part_index];
  return part.OffsetOfRow(row) + index * (part.planes > 1 ? part.plane_bytes : bytes);
}

}  // namespace

uint32_t BitField::Read(const ConstPartPointers& parts) const {
  uint32_t value = 0;
  std::memcpy(&value, parts[part] + byte, CeilDiv(bits, 8));
  return bits < 8 ? (value >> shift) & ((1U << bits) - 1) : value;
}

void BitField::Write(const PartPointers& parts, uint32_t value) const {
  std::byte* to = parts[part] + byte;
  if (bits < 8) value = (std::to_integer<uint32_t>(*to) & ~(((1U << bits) - 1) << shift)) | (value << shift);
  std::memcpy(to, &value, CeilDiv(bits, 8));
}

BitField CodeField(const Layout& layout, int64_t row, int64_t column) {
  const CodeStorage codes = layout.recipe().codes;
  const int64_t byte = column * codes.bits / 8;
  const int shift = static_cast<int>(column * codes.bits % 8);
  const int64_t word_bytes = Max(codes.transposed_word_bytes, 1);
  return {Layout::kData,
          OffsetOf(layout, Layout::kData, row, byte / word_bytes, word_bytes) + byte % word_bytes,
          codes.high_first ? 8 - codes.bits - shift : shift, codes.bits};
}

BitField ScaleField(const Layout& layout, int64_t row, int64_t column) {
  const int64_t bytes = StoredScaleBytes(layout.recipe());
  const auto bits = static_cast<int>(8 * bytes);
  if (layout.recipe().packing == Packing::kFused) {
    return {Layout::kData, OffsetOf(layout, Layout::kData, row, layout.code_row_bytes(), 1), 0, bits};
  }
  return {Layout::kScale, OffsetOf(layout, Layout::kScale, row, column / layout.block_columns(), bytes), 0,
          bits};
}

BitField ZeroField(const Layout& layout, int64_t row, int64_t column) {
  const Recipe& recipe = layout.recipe();
  if (recipe.zero == Zero::kInt) {
    const auto bit = static_cast<int>(row % layout.row_multiple()) * recipe.codes.bits;
    const int64_t word = OffsetOf(layout, Layout::kZero, row, column / layout.block_columns(), 4);
    return {Layout::kZero, word + bit / 8, bit % 8, recipe.codes.bits};
  }
  BitField field = ScaleField(layout, row, column);
  if (ShiftsFirst(recipe.zero)) {
    field.byte += field.bits / 8;
  } else {
    field.part = Layout::kZero;
  }
  return field;
}

bool StoredValue::IsSound() const {
  return std::isfinite(code) && std::isfinite(scale) && std::isfinite(zero) && std::isfinite(global_scale) &&
         global_scale > 0;
}

StoredValue ReadStoredValue(const Layout& layout, const ConstPartPointers& parts, int64_t row,
                            int64_t column) {
  const Recipe& recipe = layout.recipe();
  const uint32_t code = CodeField(layout, row, column).Read(parts);
  if (recipe.rule == Rule::kCast) return {FromStorage<float>(CastTarget(recipe), code)};

  StoredValue value{
      .code = DecodeValue<float>(recipe, code),
      .scale = ScaleFromStorage<float>(recipe.scale_storage, ScaleField(layout, row, column).Read(parts)),
      .global_scale = ReadGlobalScale(layout, parts)};
  if (recipe.zero == Zero::kNone) return value;
  const uint32_t zero = ZeroField(layout, row, column).Read(parts);
  value.zero = recipe.zero == Zero::kInt ? DecodeValue<float>(recipe, zero)
                                         : FromStorage<float>(recipe.scale_storage, zero);
  return value;
}

float ReadGlobalScale(const Layout& layout, const ConstPartPointers& parts) {
  return IsTwoLevel(layout.recipe().rule) ? LoadFloat(DType::kF32, parts[Layout::kGlobalScale], 0) : 1.0F;
}

float LoadFloat(DType dtype, const std::byte* values, int64_t index) {
  const int64_t bytes = WorkingFloatBytes(dtype);
  uint32_t stored = 0;
  std::memcpy(&stored, values + index * bytes, bytes);
  return FromStorage<float>(dtype, stored);
}

void StoreFloat(DType dtype, float value, std::byte* values, int64_t index) {
  const uint32_t stored = ToStorage(dtype, value);
  std::memcpy(values + index * WorkingFloatBytes(dtype), &stored, WorkingFloatBytes(dtype));
}

}  // namespace quantd
