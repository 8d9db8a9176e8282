#include "kernels/format/recipe.h"

#include "kernels/format/scale_storage.h"

namespace quantd {
namespace {

DType Resolve(Precision precision, DType input) {
  switch (precision) {
    case Precision::kInput:
      return input;
    case Precision::kInputWideningF16:
      return input == DType::kF16 ? DType::kF32 : input;
    case Precision::kF32:
      return DType::kF32;
    case Precision::kF16:
      return DType::kF16;
    case Precision::kE4M3:
      return DType::kF8E4M3;
    case Precision::kE8M0:
      return DType::kF8E8M0;
  }
  __builtin_unreachable();
}

float Epsilon(DType dtype) {
  if (dtype == DType::kF32) return 0x1p-23F;
  return dtype == DType::kBF16 ? 0x1p-7F : 0x1p-10F;
}

Guard Resolve(Guard guard, DType scale_math, DType scale_storage) {
  if (guard.kind == Guard::Kind::kFloor) return {guard.kind, RoundTo(scale_math, guard.value)};
  if (guard.kind == Guard::Kind::kZeroToEpsilon) return {Guard::Kind::kZeroToValue, Epsilon(scale_storage)};
  return {guard.kind, RoundToScale(scale_storage, guard.value)};
}

CodeStorage StorageOf(const Scheme& scheme) {
  const int bits = TraitsOf(scheme.element).bits;
  switch (scheme.packing) {
    case Packing::kPlain:
      return {.bits = Max(bits, 8)};
    case Packing::kNibbles:
    case Packing::kFused:
      return {.bits = bits};
    case Packing::kOffsetNibbles:
      return {.bits = bits, .bias = 1 << (bits - 1), .high_first = true};
    case Packing::kTinygemm:
      return {.bits = bits, .high_first = true};
    case Packing::kOffset32:
      return {.bits = bits, .bias = 1 << (bits - 1)};
    case Packing::kTransposed:
    case Packing::kGemlite8:
      return {.bits = bits, .transposed_word_bytes = 1};
    case Packing::kGemlite16:
      return {.bits = bits, .transposed_word_bytes = 2};
    case Packing::kGemlite32:
      return {.bits = bits, .transposed_word_bytes = 4};
  }
  __builtin_unreachable();
}

}  // namespace

Recipe MakeRecipe(const Scheme& scheme, DType input) {
  const DType scale_math = Resolve(scheme.scale_math, input);
  const DType scale_storage = Resolve(scheme.scale_storage, input);
  return {
      .input = input,
      .element = scheme.element,
      .rule = scheme.rule,
      .guard = Resolve(scheme.guard, scale_math, scale_storage),
      .zero = scheme.zero,
      .scale_math = scale_math,
      .scale_storage = scale_storage,
      .element_math = Resolve(scheme.element_math, input),
      .apply = scheme.apply,
      .packing = scheme.packing,
      .codes = StorageOf(scheme),
  };
}

}  // namespace quantd
