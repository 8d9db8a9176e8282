// Instantiates the inner loops. This file is compiled once for each instruction set.
#include "kernels/cpu/simd/cast.h"
#include "kernels/cpu/simd/encode.h"
#include "kernels/cpu/simd/measure.h"
#include "kernels/cpu/simd/scale.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {
namespace {

template <DType T, DType P, bool kShifts>
auto SelectIntegerEncoder(int bits) {
  using Encoder = IntegerEncoder</*kSigned=*/!kShifts>;  // Shifted codes count up from 0.
  if (bits == 2) return &BlockEncoder<T, P, kShifts, Encoder, 2>::Encode;
  if (bits == 4) return &BlockEncoder<T, P, kShifts, Encoder, 4>::Encode;
  return &BlockEncoder<T, P, kShifts, Encoder, 8>::Encode;
}

template <DType T, DType P>
auto SelectEncoder(const Recipe& recipe) {
  if (recipe.element == Element::kE4M3) return &BlockEncoder<T, P, false, E4M3Encoder, 8>::Encode;
  return recipe.zero == Zero::kNone ? SelectIntegerEncoder<T, P, false>(recipe.codes.bits)
                                    : SelectIntegerEncoder<T, P, true>(recipe.codes.bits);
}

template <DType T>
Stages SelectForInput(const Recipe& recipe) {
  if (recipe.rule == Rule::kCast) {
    return {.cast = CastTarget(recipe) == DType::kF16 ? &Caster<T, DType::kF16>::Cast
                                                      : &Caster<T, DType::kF32>::Cast};
  }
  const bool all_in_t = recipe.scale_math == T && recipe.scale_storage == T && recipe.element_math == T;
  using Lane = std::conditional_t<T == DType::kF32, uint32_t, uint16_t>;
  return {
      .measure = NeedsMinAndMax(recipe) ? &Measure<Lane, true> : &Measure<Lane, false>,
      .scale = all_in_t ? &Scale<T, true> : &Scale<T, false>,
      .encode =
          recipe.element_math == T ? SelectEncoder<T, T>(recipe) : SelectEncoder<T, DType::kF32>(recipe),
  };
}

}  // namespace

Stages SelectStages(const Recipe& recipe) {
  if (recipe.input == DType::kBF16) return SelectForInput<DType::kBF16>(recipe);
  if (recipe.input == DType::kF16) return SelectForInput<DType::kF16>(recipe);
  return SelectForInput<DType::kF32>(recipe);
}

}  // namespace quantd::cpu::QUANTD_ISA
