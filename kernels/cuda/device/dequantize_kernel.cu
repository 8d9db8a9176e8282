// Dequantizes any scheme, a patch for each thread block.
#include "kernels/cuda/device/constant.cuh"
#include "kernels/cuda/device/floats.cuh"
#include "kernels/cuda/device/kernels.h"
#include "kernels/cuda/device/patch.cuh"
#include "kernels/cuda/device/words.cuh"
#include "kernels/format/value_rule.h"

namespace quantd::cuda {
namespace {

// What a thread takes at a time: at least a byte of codes, and at most a vector of output.
constexpr int kStretchValues = 4;
using Stretch = float[kStretchValues];

struct alignas(8) StoredScale {
  float scale;
  float zero;
};

__device__ __forceinline__ StoredScale LoadScale(const DeviceMatrix& matrix, int64_t block_row,
                                                 int64_t block_column) {
  const Recipe& recipe = matrix.recipe;
  if (recipe.rule == Rule::kCast) return {1, 0};
  const int64_t index = matrix.RecordIndex(block_row, block_column);
  const int64_t bytes = StoredScaleBytes(recipe);
  const bool paired = ShiftsFirst(recipe.zero);
  const float scale = ScaleFromStorage<float>(recipe.scale_storage,
                                              LoadWord(bytes, matrix.scales, paired ? 2 * index : index));
  if (recipe.zero == Zero::kNone) return {scale, 0};
  if (recipe.zero == Zero::kInt) {
    const int64_t bit = block_row * recipe.codes.bits;
    const uint32_t word = LoadWord(4, matrix.zeros, matrix.BlockIndex(bit / 32, block_column));
    return {scale, DecodeValue<float>(recipe, word >> (bit % 32) & ((1U << recipe.codes.bits) - 1))};
  }
  const uint32_t zero =
      LoadWord(bytes, paired ? matrix.scales : matrix.zeros, paired ? 2 * index + 1 : index);
  return {scale, FromStorage<float>(recipe.scale_storage, zero)};
}

// The numbers that a stretch's codes stand for.
__device__ __forceinline__ void LoadCodes(const DeviceMatrix& matrix, int64_t index, Stretch& codes) {
  const Recipe& recipe = matrix.recipe;
  if (recipe.element == Element::kF32) {
    WidenVector<DType::kF32>(reinterpret_cast<const uint4*>(matrix.codes)[index], codes);
    return;
  }
  if (recipe.element == Element::kF16) {
    const uint2 pairs = reinterpret_cast<const uint2*>(matrix.codes)[index];
    WidenPair<DType::kF16>(pairs.x, &codes[0]);
    WidenPair<DType::kF16>(pairs.y, &codes[2]);
    return;
  }
  const int bits = recipe.codes.bits;
  const uint32_t word = LoadWord(bits * kStretchValues / 8, matrix.codes, index);
  WithKnownElement(recipe, [&](const Recipe& known) {
#pragma unroll
    for (int i = 0; i < kStretchValues; ++i) {
      const int place = recipe.codes.high_first ? i ^ 1 : i;
      codes[i] = DecodeValue<float>(known, word >> (place * bits) & ((1U << bits) - 1));
    }
  });
}

template <DType kOutput>
__device__ __forceinline__ void StoreDequantized(const DeviceMatrix& matrix, int64_t index, Stretch& values,
                                                 const StoredScale* stored) {
  WithConstant<Zero::kNone, Zero::kMid, Zero::kMin, Zero::kInt, Zero::kOffset, Zero::kCode>(
      matrix.recipe.zero, [&]<Zero kZero>() {
        Recipe known = matrix.recipe;
        known.zero = kZero;
#pragma unroll
        for (int i = 0; i < kStretchValues; ++i)
          values[i] = DequantizeValue(known, kOutput, values[i], stored[i].scale, stored[i].zero,
                                      matrix.global_scale);
      });
  if constexpr (kOutput == DType::kF32) {
    reinterpret_cast<float4*>(matrix.values)[index] = {values[0], values[1], values[2], values[3]};
  } else {
    reinterpret_cast<uint2*>(matrix.values)[index] = {NarrowPair<kOutput>(values[0], values[1]),
                                                      NarrowPair<kOutput>(values[2], values[3])};
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    Dequantize(const __grid_constant__ DeviceMatrix matrix, const __grid_constant__ PatchPlan plan,
               DType output) {
  __shared__ StoredScale scales[kMaxPatchBlocks];
  const Patch patch(matrix, plan);
  bool unsound = IsNonFinite(matrix.global_scale) || !(matrix.global_scale > 0);

  patch.ForEachBlock([&](uint32_t slot, int64_t block_row, int64_t block_column) {
    const StoredScale stored = LoadScale(matrix, block_row, block_column);
    unsound |= IsNonFinite(stored.scale) || IsNonFinite(stored.zero);
    scales[slot] = stored;
  });
  __syncthreads();

  patch.ForEachStretch<kStretchValues>([&](uint32_t row, uint32_t column, int64_t index) {
    Stretch values;
    LoadCodes(matrix, index, values);
    StoredScale stored[kStretchValues];
#pragma unroll
    for (uint32_t i = 0; i < kStretchValues; ++i) {
      // Padding holds any codes, and has no block.
      unsound |= column + i < patch.columns() && IsNonFinite(values[i]);
      stored[i] = scales[patch.SlotAt(row, Min(column + i, patch.columns() - 1))];
    }
    WithWorkingFloat(output,
                     [&]<DType kOutput>() { StoreDequantized<kOutput>(matrix, index, values, stored); });
  });
  if (unsound) atomicOr(&matrix.tally->non_finite, 1);
}

}  // namespace

const void* DequantizeKernel() { return reinterpret_cast<const void*>(Dequantize); }

}  // namespace quantd::cuda
