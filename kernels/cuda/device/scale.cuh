// The scale stage, which one thread runs for each block.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/range.cuh"
#include "kernels/cuda/device_matrix.h"
#include "kernels/format/scale_rule.h"

namespace quantd::cuda {

// What the encode stage needs of a BlockScale, in one 16-byte load.
struct alignas(16) Scaler {
  enum class Method : uint32_t { kMultiply, kDivideByReciprocal, kDivide };

  float shift;
  float factor;
  float reciprocal;  // Of the factor; for kDivideByReciprocal.
  Method method;
};

__device__ __forceinline__ Scaler MakeScaler(const Recipe& recipe, const BlockScale<float>& block,
                                             Range range) {
  if (!block.divides) return {block.shift, block.factor, 0, Scaler::Method::kMultiply};

  // Within these bounds no step of DivideByReciprocal overflows, and one underflows only for a quotient that
  // is far below any element's least step.
  const float dividend_bound = Max(Abs(range.low), Abs(range.high)) + Abs(block.shift);
  const bool moderate = block.factor >= 0x1p-60F && block.factor <= 0x1p60F &&
                        dividend_bound <= (recipe.element_math == DType::kF16 ? 65504.0F : 0x1p60F);
  return {block.shift, block.factor, __frcp_rn(block.factor),
          moderate ? Scaler::Method::kDivideByReciprocal : Scaler::Method::kDivide};
}

__device__ __forceinline__ void StoreScaleRecord(const DeviceMatrix& matrix, int64_t index,
                                                 const BlockScale<float>& block) {
  const DType dtype = matrix.recipe.scale_storage;
  const uint32_t scale = ToStorage(dtype, block.scale);
  const uint32_t zero = ToStorage(dtype, block.zero);
  const int64_t bytes = ScaleRecordBytes(matrix.recipe);
  if (bytes == 2) {
    reinterpret_cast<uint16_t*>(matrix.scales)[index] = static_cast<uint16_t>(scale);
  } else if (bytes == 4) {
    reinterpret_cast<uint32_t*>(matrix.scales)[index] = dtype == DType::kF32 ? scale : scale | zero << 16;
  } else {
    reinterpret_cast<uint2*>(matrix.scales)[index] = {scale, zero};
  }
}

// Stores the block's scale record, and reports its faults.
__device__ __forceinline__ Scaler ScaleBlock(const DeviceMatrix& matrix, int64_t block_row,
                                             int64_t block_column, Range range) {
  const Recipe& recipe = matrix.recipe;
  const float high = NeedsMinAndMax(recipe) ? range.high : Max(Abs(range.low), Abs(range.high));
  const BlockScale<float> block = ComputeBlockScale(recipe, range.low, high);
  if (HoldsNonFinite(range)) {
    atomicOr(&matrix.faults->non_finite, 1);
  } else if (block.overflows) {
    atomicMin(&matrix.faults->overflow_row, block_row * matrix.block_rows);
  }
  StoreScaleRecord(matrix,
                   HasTransposedScales(recipe) ? block_column * matrix.rows + block_row
                                               : block_row * matrix.blocks_per_row + block_column,
                   block);
  return MakeScaler(recipe, block, range);
}

}  // namespace quantd::cuda
