// Dequantizes any scheme. A thread takes a few consecutive values: at least a byte of codes, and at most a
// vector of output.
#include "kernels/cuda/device/constant.cuh"
#include "kernels/cuda/device/floats.cuh"
#include "kernels/cuda/device/kernels.h"
#include "kernels/cuda/device/words.cuh"
#include "kernels/format/value_rule.h"

namespace quantd::cuda {
namespace {

using Values = float[kDequantizedValues];

struct StoredScale {
  float scale = 1;
  float zero = 0;
};

__device__ __forceinline__ StoredScale LoadScale(const DeviceMatrix& matrix, int64_t row,
                                                 int64_t block_column) {
  const Recipe& recipe = matrix.recipe;
  const int64_t index = matrix.RecordIndex(row / matrix.block_rows, block_column);
  const int64_t bytes = StoredScaleBytes(recipe);
  const int64_t scale_index = ShiftsFirst(recipe.zero) ? 2 * index : index;
  StoredScale stored{
      ScaleFromStorage<float>(recipe.scale_storage, LoadWord(bytes, matrix.scales, scale_index))};
  if (recipe.zero == Zero::kInt) {
    const int64_t bit = row * recipe.codes.bits;
    const uint32_t word = LoadWord(4, matrix.zeros, matrix.BlockIndex(bit / 32, block_column));
    stored.zero = DecodeValue<float>(recipe, word >> (bit % 32) & ((1U << recipe.codes.bits) - 1));
  } else if (recipe.zero != Zero::kNone) {
    const bool paired = ShiftsFirst(recipe.zero);
    stored.zero = FromStorage<float>(
        recipe.scale_storage,
        LoadWord(bytes, paired ? matrix.scales : matrix.zeros, paired ? scale_index + 1 : index));
  }
  return stored;
}

// The numbers that the thread's codes stand for.
__device__ __forceinline__ void LoadCodes(const DeviceMatrix& matrix, int64_t index, Values& codes) {
  const Recipe& recipe = matrix.recipe;
  const int bits = recipe.codes.bits;
  if (recipe.element == Element::kF32) {
    WidenVector<DType::kF32>(reinterpret_cast<const uint4*>(matrix.codes)[index], codes);
  } else if (recipe.element == Element::kF16) {
    const uint2 pairs = reinterpret_cast<const uint2*>(matrix.codes)[index];
    WidenPair<DType::kF16>(pairs.x, &codes[0]);
    WidenPair<DType::kF16>(pairs.y, &codes[2]);
  } else {
    const uint32_t word = LoadWord(bits * kDequantizedValues / 8, matrix.codes, index);
#pragma unroll
    for (int i = 0; i < kDequantizedValues; ++i) {
      const int place = recipe.codes.high_first ? i ^ 1 : i;
      codes[i] = DecodeValue<float>(recipe, word >> (place * bits) & ((1U << bits) - 1));
    }
  }
}

// They are already rounded to `output`.
__device__ __forceinline__ void StoreValues(DType output, std::byte* to, int64_t index,
                                            const Values& values) {
  WithWorkingFloat(output, [&]<DType kOutput>() {
    if constexpr (kOutput == DType::kF32) {
      reinterpret_cast<float4*>(to)[index] = {values[0], values[1], values[2], values[3]};
    } else {
      reinterpret_cast<uint2*>(to)[index] = {NarrowPair<kOutput>(values[0], values[1]),
                                             NarrowPair<kOutput>(values[2], values[3])};
    }
  });
}

__global__ void __launch_bounds__(kThreads)
    Dequantize(const __grid_constant__ DeviceMatrix matrix, DType output) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t row = index * kDequantizedValues / matrix.pitch;
  const int64_t first_column = index * kDequantizedValues - row * matrix.pitch;
  if (row >= matrix.rows || first_column >= matrix.columns) return;

  Values values;
  LoadCodes(matrix, index, values);
  int64_t next_block = first_column / matrix.block_columns;
  StoredScale stored;
  bool unsound = IsNonFinite(matrix.global_scale) || !(matrix.global_scale > 0);
  // Registers cannot be indexed, so the values pass through the front in turn.
#pragma unroll 1
  for (int64_t column = first_column; column < first_column + kDequantizedValues; ++column) {
    float value = 0;
    if (column < matrix.columns) {
      if (matrix.recipe.rule != Rule::kCast && column >= next_block * matrix.block_columns)
        stored = LoadScale(matrix, row, next_block++);
      unsound = unsound || IsNonFinite(values[0]) || IsNonFinite(stored.scale) || IsNonFinite(stored.zero);
      value =
          DequantizeValue(matrix.recipe, output, values[0], stored.scale, stored.zero, matrix.global_scale);
    }
#pragma unroll
    for (int i = 1; i < kDequantizedValues; ++i) values[i - 1] = values[i];
    values[kDequantizedValues - 1] = value;
  }
  StoreValues(output, matrix.values, index, values);
  if (unsound) atomicOr(&matrix.tally->non_finite, 1);
}

}  // namespace

const void* DequantizeKernel() { return reinterpret_cast<const void*>(Dequantize); }

}  // namespace quantd::cuda
