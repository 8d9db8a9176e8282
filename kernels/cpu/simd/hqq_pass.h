// One step of HQQ's solver. A row of OrderedMean's 32 lanes is a few vectors.
#pragma once

#include "kernels/cpu/simd/primitives.h"
#include "kernels/cpu/stages.h"
#include "kernels/format/hqq.h"

namespace quantd::cpu::QUANTD_ISA {

template <DType T>
class HqqStepper {
 public:
  static void Pass(const Recipe& recipe, const HqqPass& pass) {
    HqqStepper stepper(recipe, pass);
    const int64_t width = pass.run.width;
    const int64_t rows = width / kRowValues;
    const int64_t rows_per_chunk = OrderedMean(width).chunk_rows();
    for (int64_t i = 0; i < pass.run.count / width; ++i) {
      const HqqBlock<Floats> block{Splat<Floats>(pass.factors[i]), Splat<Floats>(pass.zeros[i])};
      float lanes[kRowValues];
      if (rows <= rows_per_chunk) {
        stepper.StepRows(block, rows, lanes);
        pass.zeros[i] = OrderedMean::OfOneChunk(lanes, width);
        continue;
      }
      OrderedMean mean(width);
      for (int64_t row = 0; row < rows; row += rows_per_chunk) {
        stepper.StepRows(block, Min(rows_per_chunk, rows - row), lanes);
        mean.AddChunk(lanes);
      }
      pass.zeros[i] = mean.Finish();
    }
    if (stepper.rows_in_chunk_ > 0) stepper.CloseChunk();
  }

 private:
  static constexpr int64_t kRowValues = OrderedMean::kLanes;
  static constexpr int kVectors = kRowValues / kLanes;

  QUANTD_INLINE HqqStepper(const Recipe& recipe, const HqqPass& pass)
      : highest_code_(static_cast<float>(TraitsOf(recipe.element).max)),
        shrinkage_(pass.shrinkage),
        chunk_rows_(pass.chunk_rows),
        input_(pass.run.input),
        chunk_sums_(pass.chunk_sums) {}

  // Adds the rows' errors to the tensor's chunk, and leaves the sums of their zeros in `lanes`.
  QUANTD_INLINE void StepRows(HqqBlock<Floats> block, int64_t rows, float* lanes) {
    Floats zeros[kVectors] = {};
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i, input_ += kLanes * WorkingFloatBytes(T)) {
        const HqqTerms<Floats> terms = HqqStep(highest_code_, block, shrinkage_, LoadFloats<T>(input_));
        errors_[i] += terms.error;
        zeros[i] += terms.zero;
      }
      if (++rows_in_chunk_ == chunk_rows_) CloseChunk();
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors; ++i) Store(zeros[i], lanes + i * kLanes);
  }

  QUANTD_INLINE void CloseChunk() {
#pragma GCC unroll 4
    for (Floats& sums : errors_) {
      Store(sums, chunk_sums_);
      chunk_sums_ += kLanes;
      sums = Floats{};
    }
    rows_in_chunk_ = 0;
  }

  const float highest_code_;
  const float shrinkage_;
  const int64_t chunk_rows_;
  const std::byte* input_;
  float* chunk_sums_;
  int64_t rows_in_chunk_ = 0;
  Floats errors_[kVectors] = {};
};

}  // namespace quantd::cpu::QUANTD_ISA
