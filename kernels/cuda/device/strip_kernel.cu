// Quantizes blocks whose edges fall inside runs: columns, and groups of any size. Their ranges are already in
// the matrix. A thread walks down two columns, which is a byte of codes even if they are nibbles, and
// computes the scales that it needs itself.
#include "kernels/cuda/device/errors.cuh"
#include "kernels/cuda/device/kernels.h"
#include "kernels/cuda/device/scale.cuh"

namespace quantd::cuda {
namespace {

// One of a thread's two columns.
class Column {
 public:
  __device__ __forceinline__ Column(const DeviceMatrix& matrix, int64_t column)
      : matrix_(matrix), column_(column), block_column_(column / matrix.block_columns) {}

  // The code of this column's value in `row`.
  __device__ __forceinline__ uint32_t Encode(int64_t row, bool first_in_band, float x, ErrorCounter& errors) {
    if (column_ >= matrix_.columns) return 0;
    if (IsNonFinite(x)) atomicOr(&matrix_.tally->non_finite, 1);
    if (first_in_band || !matrix_.blocks_span_all_rows) EnterBlock(row);
    const float scaled = ScaleValue(matrix_.recipe, block_, x);
    if (matrix_.wants_errors) errors.NoteQuantized(matrix_, block_, x, scaled);
    return EncodeValue(matrix_.recipe, scaled);
  }

 private:
  __device__ __forceinline__ void EnterBlock(int64_t row) {
    block_ = ScaleOfBlock(matrix_, row, block_column_, Range::Empty());
    if (column_ != block_column_ * matrix_.block_columns) return;
    StoreScale(matrix_, row, block_column_, block_);
    if (matrix_.recipe.zero == Zero::kInt)
      AddIntZeroBits(matrix_, row, block_column_, IntZeroBits(matrix_.recipe, row, block_.zero));
  }

  const DeviceMatrix& matrix_;
  int64_t column_;
  int64_t block_column_;
  BlockScale<float> block_;
};

__device__ __forceinline__ void LoadPair(const DeviceMatrix& matrix, int64_t index, float* pair) {
  WithWorkingFloat(matrix.recipe.input, [&]<DType kInput>() {
    if constexpr (kInput == DType::kF32) {
      const float2 both = reinterpret_cast<const float2*>(matrix.values)[index];
      pair[0] = both.x;
      pair[1] = both.y;
    } else {
      WidenPair<kInput>(reinterpret_cast<const uint32_t*>(matrix.values)[index], pair);
    }
  });
}

__global__ void __launch_bounds__(kThreads, 2)
    QuantizeStrips(const __grid_constant__ DeviceMatrix matrix, int band_rows) {
  const auto strips = static_cast<uint32_t>(CeilDiv(matrix.columns, kStripColumns));
  const int64_t column = int64_t{blockIdx.x % strips} * kStripColumns + 2 * threadIdx.x;
  const int64_t first_row = int64_t{blockIdx.x / strips} * band_rows;
  const int64_t end_row = column < matrix.columns ? Min(first_row + band_rows, matrix.rows) : first_row;
  const CodeStorage codes = matrix.recipe.codes;  // Of 4 or 8 bits, since only whole rows pack 2.

  Column left(matrix, column);
  Column right(matrix, column + 1);
  ErrorCounter errors;
#pragma unroll 1
  for (int64_t row = first_row; row < end_row; ++row) {
    const int64_t index = (row * matrix.pitch + column) / 2;
    float pair[2];
    LoadPair(matrix, index, pair);
    const uint32_t first = left.Encode(row, row == first_row, pair[0], errors);
    const uint32_t second = right.Encode(row, row == first_row, pair[1], errors);
    StoreWord(codes.bits / 4, matrix.codes, index,
              codes.high_first ? first << codes.bits | second : second << codes.bits | first);
  }
  if (matrix.wants_errors) errors.AddTo(*matrix.tally);
}

}  // namespace

const void* StripKernel() { return reinterpret_cast<const void*>(QuantizeStrips); }

}  // namespace quantd::cuda
