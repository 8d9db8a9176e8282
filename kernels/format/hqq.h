// HQQ's solver, which keeps each block's factor and improves a fractional zero. A backend runs it like this:
//
//   for each block:  (factor, zero) = HqqStart(low, high)
//   for (HqqSchedule schedule(rule); ; ) {
//     for each value:  HqqStep(..., schedule.shrinkage())
//     for each block:  zero = the OrderedMean of its values' `zero`
//     if (!schedule.Continue(the OrderedMean of every value's `error`)) break;
//   }
//   for each block:  ComputeBlockScale(recipe, zero, factor, 1)
#pragma once

#include <cstdint>

#include "kernels/format/recipe.h"
#include "kernels/format/rounding.h"

namespace quantd {

template <class F>
struct HqqBlock {
  F factor;
  F zero;
};

template <class F>
QUANTD_INLINE HqqBlock<F> HqqStart(const Recipe& recipe, F low, F high) {
  const ElementTraits element = TraitsOf(recipe.element);
  F factor = Min((1.0F / (high - low)) * static_cast<float>(element.max), Splat<F>(20000.0F));
  if (recipe.rule == Rule::kHqqLibrary) factor = high - low <= 1e-4F ? Splat<F>(1.0F) : factor;
  const F zero = -low * factor;
  return {factor, element.bits == 4 ? Rint(zero) : zero};
}

// x^-0.3f, for a normal, positive x. Libraries' powf differ in the last bit; this is the same everywhere,
// since it uses only IEEE operations, on doubles.
template <class F>
QUANTD_INLINE F HqqPower(F x) {
  using Lanes = LaneTraits<F>;
  using Doubles = typename Lanes::Doubles;
  // x = mantissa * 2^exponent, with the mantissa between the square roots of 1/2 and 2.
  const BitsOf<F> biased = (ToBits(x) + (ToBits(1.0F) - ToBits(0.70710678F))) >> 23;
  const F exponent = SmallToFloat<F>(biased - 127U);
  Doubles mantissa;
  Doubles log2;
  Lanes::Widen(BitCast<F>(ToBits(x) - ((biased - 127U) << 23)), mantissa);
  Lanes::Widen(exponent, log2);
  const Doubles ratio = (mantissa - 1.0) / (mantissa + 1.0);
  Doubles series{};
  for (int term = 19; term >= 1; term -= 2) series = series * (ratio * ratio) + 1.0 / term;
  log2 += ratio * series * 2.8853900817779268;  // 2 / ln 2

  // The result is 2^whole * e^rest.
  const F whole = Rint(exponent * -0.3F);
  Doubles rest;
  Lanes::Widen(whole, rest);
  rest = (log2 * static_cast<double>(-0.3F) - rest) * 0.69314718055994531;
  Doubles power = Doubles{} + 1.0;
  for (int term = 13; term >= 1; --term) power = power * rest * (1.0 / term) + 1.0;
  return BitCast<F>(ToBits(Lanes::Narrow(power)) + (SmallToInteger(whole) << 23));
}

// An error below this is not shrunk at any step of the schedule, so the power need not be computed.
inline constexpr float kHqqLeastShrunkError = 0.125F;

template <class F>
struct HqqTerms {
  F error;  // The magnitude of this value's error.
  F zero;   // The zero that this value asks for.
};

template <class F>
QUANTD_INLINE HqqTerms<F> HqqStep(float highest_code, HqqBlock<F> block, float shrinkage, F x) {
  const F clamped = Min(Max(x * block.factor + block.zero, F{}), Splat<F>(highest_code));
  const F code = (clamped + kIntegerLever) - kIntegerLever;
  const F error = x - (code - block.zero) / block.factor;
  const F magnitude = Abs(error);
  const MaskOf<F> shrinks = !(magnitude < kHqqLeastShrunkError);
  if (LaneTraits<F>::Any(shrinks)) {
    const F shrunk =
        Max(magnitude - shrinkage * HqqPower(Max(magnitude, Splat<F>(kHqqLeastShrunkError))), F{});
    x = x - (IsNonFinite(error) ? error : shrinks ? WithSignOf(error, shrunk) : F{});
  }
  return {magnitude, code - x * block.factor};
}

class HqqSchedule {
 public:
  explicit HqqSchedule(Rule rule);

  float shrinkage() const;

  // Takes the mean error of the step just made, and says whether to make another.
  bool Continue(float mean_error);

 private:
  double beta_ = 10;
  double growth_;
  float best_error_;
  int steps_ = 0;
};

// A mean in the order in which PyTorch adds on a CPU, since the solver's stopping depends on its last bits.
//
// The values, a multiple of 32, are rows of 32 lanes. Each chunk of chunk_rows() rows is added lane by lane,
// in order and from zero; the chunks are independent of each other. This class combines their sums.
class OrderedMean {
 public:
  static constexpr int kLanes = 32;

  explicit OrderedMean(int64_t count);

  int64_t chunk_rows() const;

  // Takes the chunks' sums in order. The last chunk may be short.
  void AddChunk(const float* lanes);

  float Finish() const;

  // The mean of `count` values that are a single chunk, as any 512 or fewer are.
  QUANTD_INLINE static float OfOneChunk(const float* lanes, int64_t count) {
    float sum = 0;
    for (int i = 0; i < 8; ++i) sum += ((lanes[i] + lanes[i + 8]) + lanes[i + 16]) + lanes[i + 24];
    return sum / static_cast<float>(count);
  }

 private:
  int64_t count_;
  int chunk_bits_;
  int64_t chunks_ = 0;
  float levels_[4][kLanes] = {};
};

}  // namespace quantd
