// The scale stage, which one thread runs for each block.
#pragma once

#include <cstdint>

#include "kernels/cuda/device/range.cuh"
#include "kernels/cuda/device/words.cuh"
#include "kernels/format/value_rule.h"

namespace quantd::cuda {

// Room for a BlockScale in shared memory, which does not allow its initializers.
union SharedScale {
  __device__ SharedScale() {}
  BlockScale<float> block;
};

// `own` is the range of the block's values. It is not used if the matrix has another in its place.
__device__ __forceinline__ BlockScale<float> ScaleOfBlock(const DeviceMatrix& matrix, int64_t block_row,
                                                          int64_t block_column, Range own) {
  const Recipe& recipe = matrix.recipe;
  Range range = own;
  if (matrix.high != nullptr) {
    const int64_t index = matrix.BlockIndex(block_row, block_column);
    range = {matrix.low != nullptr ? matrix.low[index] : 0.0F, matrix.high[index]};
  }
  if (!NeedsMinAndMax(recipe) && recipe.rule != Rule::kGiven)
    range.high = Max(Abs(range.low), Abs(range.high));
  return ComputeBlockScale(recipe, range.low, range.high, matrix.global_scale);
}

// Stores the block's scale and zero, unless that is Zero::kInt, and reports an overflow.
__device__ __forceinline__ void StoreScale(const DeviceMatrix& matrix, int64_t block_row,
                                           int64_t block_column, const BlockScale<float>& block) {
  // Many threads compute a scale that spans all rows, and the first of them stores it.
  if (matrix.blocks_span_all_rows && (block_row > 0 || (matrix.is_one_block() && block_column > 0))) return;
  if (block.overflows) atomicMin(&matrix.tally->overflow_row, block_row * matrix.block_rows);

  const Recipe& recipe = matrix.recipe;
  const int64_t index = matrix.RecordIndex(block_row, block_column);
  const int64_t bytes = StoredScaleBytes(recipe);
  const uint32_t scale = ScaleToStorage(recipe.scale_storage, block.scale);
  if (recipe.zero == Zero::kNone || recipe.zero == Zero::kInt) {
    StoreWord(bytes, matrix.scales, index, scale);
    return;
  }
  const uint32_t zero = ToStorage(recipe.scale_storage, block.zero);
  if (ShiftsFirst(recipe.zero)) {
    // These zero kinds are stored in the input's dtype or in f16.
    if (bytes == 4) {
      reinterpret_cast<uint2*>(matrix.scales)[index] = {scale, zero};
    } else {
      reinterpret_cast<uint32_t*>(matrix.scales)[index] = scale | zero << 16;
    }
  } else {
    StoreWord(bytes, matrix.scales, index, scale);
    StoreWord(bytes, matrix.zeros, index, zero);
  }
}

// A Zero::kInt zero, at its row's place in a word.
__device__ __forceinline__ uint32_t IntZeroBits(const Recipe& recipe, int64_t row, float zero) {
  return EncodeValue(recipe, zero) << (static_cast<uint32_t>(row) * recipe.codes.bits % 32);
}

// Other thread blocks may hold the word's other rows, so the words start as 0 and bits are only added.
__device__ __forceinline__ void AddIntZeroBits(const DeviceMatrix& matrix, int64_t row, int64_t block_column,
                                               uint32_t bits) {
  const int64_t word_row = row * matrix.recipe.codes.bits / 32;
  atomicOr(reinterpret_cast<uint32_t*>(matrix.zeros) + matrix.BlockIndex(word_row, block_column), bits);
}

}  // namespace quantd::cuda
