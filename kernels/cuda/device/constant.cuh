// Turns a value that is known at run time into a template argument. The shared arithmetic branches on a
// recipe for every value; given a copy whose fields are constants, it compiles to straight code.
#pragma once

#include "kernels/format/dtype.h"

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

}  // namespace quantd::cuda
