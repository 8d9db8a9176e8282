// Instantiates the inner loops. This file is compiled once for each instruction set.
#include <utility>

#include "kernels/cpu/simd/cast.h"
#include "kernels/cpu/simd/decode.h"
#include "kernels/cpu/simd/encode.h"
#include "kernels/cpu/simd/general.h"
#include "kernels/cpu/simd/hqq_pass.h"
#include "kernels/cpu/simd/measure.h"
#include "kernels/cpu/simd/scale.h"
#include "kernels/cpu/simd/search.h"
#include "kernels/cpu/simd/tuning.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {
namespace {

template <DType T>
using LaneOf = std::conditional_t<T == DType::kF32, uint32_t, uint16_t>;

template <DType T, size_t kIndex>
void OfferScale(const Recipe& recipe, Stages& stages) {
  constexpr ScaleTuning kTuning = kScaleTunings[kIndex];
  if (recipe.rule == kTuning.rule && recipe.zero == kTuning.zero && recipe.guard.kind == kTuning.guard &&
      recipe.apply == kTuning.apply && recipe.scale_math == Resolve(kTuning.scale_math, T) &&
      recipe.scale_storage == Resolve(kTuning.scale_storage, T) &&
      recipe.element_math == Resolve(kTuning.element_math, T)) {
    stages.scale = &ScaleTuned<T, kIndex>;
  }
}

template <DType T, size_t kIndex>
void OfferEncoder(const Recipe& recipe, int64_t width, Stages& stages) {
  constexpr EncodeTuning kTuning = kEncodeTunings[kIndex];
  constexpr DType kP = Resolve(kTuning.element_math, T);
  constexpr Method kMethod =
      kP == DType::kBF16 && kTuning.method == Method::kDivide ? Method::kBF16Quotient : kTuning.method;
  if (CodesOf(recipe) != kTuning.codes || recipe.zero != kTuning.zero || recipe.element_math != kP ||
      MethodOf(recipe) != kMethod) {
    return;
  }
  if (width >= kStep && width * recipe.codes.bits % 8 == 0) {
    stages.encode_tuned =
        &TunedEncoder<T, kP, kTuning.codes, kTuning.zero, kMethod, Sharing::kStepOrMore>::Encode;
  }
  if constexpr (kTuning.narrowest >= Sharing::kSixteen && kStep > 16) {
    if (width == 16)
      stages.encode_tuned =
          &TunedEncoder<T, kP, kTuning.codes, kTuning.zero, kMethod, Sharing::kSixteen>::Encode;
  }
  if constexpr (kTuning.narrowest == Sharing::kOne) {
    if (width == 1)
      stages.encode_tuned = &TunedEncoder<T, kP, kTuning.codes, kTuning.zero, kMethod, Sharing::kOne>::Encode;
  }
}

template <size_t kIndex = 0>
decltype(Stages::decode) SelectDecoder(const Recipe& recipe) {
  if constexpr (kIndex == std::extent_v<decltype(kDecodeTunings)>) {
    return &DecodeAny;
  } else {
    constexpr DecodeTuning kTuning = kDecodeTunings[kIndex];
    const bool fits = recipe.rule != Rule::kCast && DecodedAs(recipe) == kTuning.element &&
                      recipe.codes.bits == kTuning.bits && recipe.zero == kTuning.zero &&
                      (kTuning.element == Element::kE2M1 || !IsTwoLevel(recipe.rule));
    return fits ? &DecodeTuned<kIndex> : SelectDecoder<kIndex + 1>(recipe);
  }
}

template <DType T, size_t... kScales, size_t... kEncoders>
Stages SelectForInput(const Recipe& recipe, int64_t width, std::index_sequence<kScales...> /*scale_tunings*/,
                      std::index_sequence<kEncoders...> /*encode_tunings*/) {
  Stages stages{
      .measure =
          NeedsMinAndMax(recipe) ? &Measurer<LaneOf<T>, true>::Measure : &Measurer<LaneOf<T>, false>::Measure,
      .scale = &ScaleAny,
      .encode = &EncodeAny,
      .add_errors = &AddErrors,
      .load_scales = &LoadScales,
      .decode = SelectDecoder(recipe),
      .cast =
          CastTarget(recipe) == DType::kF16 ? &Caster<T, DType::kF16>::Cast : &Caster<T, DType::kF32>::Cast,
      .hqq_pass = &HqqStepper<T>::Pass,
      .search = &SearchAny,
  };
  (OfferScale<T, kScales>(recipe, stages), ...);
  (OfferEncoder<T, kEncoders>(recipe, width, stages), ...);
  return stages;
}

Stages Select(const Recipe& recipe, int64_t width) {
  constexpr std::make_index_sequence<std::extent_v<decltype(kScaleTunings)>> kScales;
  constexpr std::make_index_sequence<std::extent_v<decltype(kEncodeTunings)>> kEncoders;
  if (recipe.input == DType::kBF16) return SelectForInput<DType::kBF16>(recipe, width, kScales, kEncoders);
  if (recipe.input == DType::kF16) return SelectForInput<DType::kF16>(recipe, width, kScales, kEncoders);
  return SelectForInput<DType::kF32>(recipe, width, kScales, kEncoders);
}

template <DType T>
RangeStages RangesForInput() {
  using Signed = Measurer<LaneOf<T>, true>;
  return {&Signed::Measure, &ReadRanges<T>, &Signed::template MeasureColumns<T>};
}

RangeStages SelectRanges(DType dtype) {
  if (dtype == DType::kBF16) return RangesForInput<DType::kBF16>();
  return dtype == DType::kF16 ? RangesForInput<DType::kF16>() : RangesForInput<DType::kF32>();
}

}  // namespace

const Kernels kKernels{Select, SelectRanges};

}  // namespace quantd::cpu::QUANTD_ISA
