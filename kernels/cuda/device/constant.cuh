// Turns a value that is known at run time into a template argument. The shared arithmetic branches on a
// recipe for every value; given a copy whose fields are constants, it compiles to straight code.
#pragma once

#include "kernels/format/recipe.h"

namespace quantd::cuda {

// Calls use<k>() with the listed k that equals `value`. One of them must.
template <auto kFirst, auto... kRest, class Use>
__device__ __forceinline__ void WithConstant(decltype(kFirst) value, const Use& use) {
  if constexpr (sizeof...(kRest) == 0) {
    use.template operator()<kFirst>();
  } else if (value == kFirst) {
    use.template operator()<kFirst>();
  } else {
    WithConstant<kRest...>(value, use);
  }
}

template <class Use>
__device__ __forceinline__ void WithWorkingFloat(DType dtype, const Use& use) {
  WithConstant<DType::kF32, DType::kBF16, DType::kF16>(dtype, use);
}

// Calls use(known) with a copy of the recipe whose element is a constant. Not for a cast.
template <class Use>
__device__ __forceinline__ void WithKnownElement(const Recipe& recipe, const Use& use) {
  using enum Element;
  WithConstant<kI4, kI8, kU4, kE2M1, kE4M3, kU8, kI8Restricted, kE5M2, kU2>(recipe.element,
                                                                            [&]<Element kElement>() {
                                                                              Recipe known = recipe;
                                                                              known.element = kElement;
                                                                              use(known);
                                                                            });
}

}  // namespace quantd::cuda
