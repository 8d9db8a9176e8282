// Attention's products, softmax and results. This file is compiled once for each instruction set.
#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/simd/attention/panels.h"
#include "kernels/format/attention_rule.h"

namespace quantd::cpu::QUANTD_ISA {
namespace {

constexpr int kRowsAtOnce = 6;

void ReadRow(Element element, const std::byte* codes, int64_t count, const RowScales& scales, float* values) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const Ints some = LoadSignedBytes(codes + at, count - at);
    const Floats offsets = scales.offset + Load<Floats>(scales.offsets + at);
    const Floats terms = element == Element::kI8 ? TermsOf<Element::kI8>(some, offsets)
                                                 : TermsOf<Element::kE4M3>(some, offsets);
    Store(terms * (scales.scale * Load<Floats>(scales.scales + at)), values + at);
  }
}

void KeysToPanel(Element element, const GatheredRows& keys, float* panel) {
  (element == Element::kI8 ? KeysToPanelOf<Element::kI8> : KeysToPanelOf<Element::kE4M3>)(keys, panel);
}

void ValuesToPanel(Element element, const GatheredRows& values, int64_t depth, float* panel) {
  (element == Element::kI8 ? ValuesToPanelOf<Element::kI8> : ValuesToPanelOf<Element::kE4M3>)(values, depth,
                                                                                              panel);
}

template <int kRows>
void MultiplyRows(FloatRows terms, FloatRows panel, int64_t depth, bool goes_on, FloatRows sums) {
  const auto place = [sums](int64_t i) __attribute__((always_inline)) {
    return sums.first + i / kPanelVectors * sums.stride + i % kPanelVectors * kLanes;
  };
  Floats lanes[kRows * kPanelVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPanelVectors; ++i) lanes[i] = goes_on ? Load<Floats>(place(i)) : Floats{};
  for (int64_t step = 0; step < depth; ++step, panel.first += panel.stride) {
    Floats factors[kPanelVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kPanelVectors; ++v) factors[v] = Load<Floats>(panel.first + v * kLanes);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const auto term = Splat<Floats>(terms.first[r * terms.stride + step]);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v)
        lanes[r * kPanelVectors + v] = MulAdd(term, factors[v], lanes[r * kPanelVectors + v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPanelVectors; ++i) Store(lanes[i], place(i));
}

void MultiplyPanel(FloatRows terms, int64_t rows, FloatRows panel, int64_t depth, bool goes_on,
                   FloatRows sums) {
  static constexpr decltype(&MultiplyRows<1>) kByRows[kRowsAtOnce] = {
      MultiplyRows<1>, MultiplyRows<2>, MultiplyRows<3>, MultiplyRows<4>, MultiplyRows<5>, MultiplyRows<6>};
  for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
    kByRows[Min<int64_t>(rows - row, kRowsAtOnce) - 1]({terms.first + row * terms.stride, terms.stride},
                                                       panel, depth, goes_on,
                                                       {sums.first + row * sums.stride, sums.stride});
  }
}

QUANTD_INLINE float GreatestLane(Floats lanes) {
  float greatest = lanes[0];
  for (int i = 1; i < kLanes; ++i) greatest = Max(greatest, lanes[i]);
  return greatest;
}

template <Element kElement>
void QuantizeProbabilities(float factor, float offset, int64_t count, float* exponentials) {
  for (int64_t at = 0; at < count; at += kLanes)
    Store(ProbabilityTerm(kElement, Load<Floats>(exponentials + at), factor, offset), exponentials + at);
}

float Soften(Element element, float scale, float offset, int64_t count, float* scores) {
  const auto masked = Splat<Floats>(-__builtin_inff());
  float* last = scores + (count - 1) / kLanes * kLanes;
  Store(FirstLanes(scores + count - last) ? Load<Floats>(last) : masked, last);

  Floats greatest = masked;
  for (int64_t at = 0; at < count; at += kLanes) greatest = Max(greatest, Load<Floats>(scores + at));
  const float top = GreatestLane(greatest);

  // Added in f32 throughout, a long row's small terms would be lost beside the large.
  constexpr int64_t kRun = int64_t{32} * kLanes;
  double sum = 0;
  for (int64_t first = 0; first < count; first += kRun) {
    Floats lanes{};
    for (int64_t at = first; at < Min(first + kRun, count); at += kLanes) {
      const Floats exponentials = Exp2OfNonPositive(Load<Floats>(scores + at) - top);
      Store(exponentials, scores + at);
      lanes += exponentials;
    }
    for (int i = 0; i < kLanes; ++i) sum += lanes[i];
  }

  const auto total = static_cast<float>(sum);
  (element == Element::kI8
       ? QuantizeProbabilities<Element::kI8>
       : QuantizeProbabilities<Element::kE4M3>)(ProbabilityFactor(total, scale), offset, count, scores);
  return total;
}

void FinishRow(const ResultRule& rule, const float* sums, const float* factors, int64_t count,
               std::byte* results, ResultRange& range) {
  using LaneHalves [[gnu::vector_size(2 * kLanes)]] = uint16_t;
  using LaneBytes [[gnu::vector_size(kLanes)]] = uint8_t;
  Floats low{};
  Floats high{};
  Ints non_finite{};
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t left = count - at;
    const Floats x = FirstLanes(left) ? Load<Floats>(sums + at) * Load<Floats>(factors + at) : Floats{};
    low = Min(low, x);
    high = Max(high, x);
    non_finite |= IsNonFinite(x);
    const Words bits = FinishOperand(rule.element, rule.quantizes, rule.scale, rule.offset, rule.dtype, x);
    if (rule.dtype == DType::kF32) {
      StoreSome(bits, results + 4 * at, 4 * left);
    } else if (IsWorkingFloat(rule.dtype)) {
      StoreSome(__builtin_convertvector(bits, LaneHalves), results + 2 * at, 2 * left);
    } else {
      StoreSome(__builtin_convertvector(bits, LaneBytes), results + at, left);
    }
  }
  if (AnyLane(low < range.low)) range.low = -GreatestLane(-low);
  if (AnyLane(high > range.high)) range.high = GreatestLane(high);
  range.non_finite = range.non_finite || AnyLane(non_finite);
}

}  // namespace

const AttentionKernels kAttentionKernels{kPanelWidth,   ReadRow,       KeysToPanel, FloatsToPanel,
                                         ValuesToPanel, MultiplyPanel, Soften,      FinishRow};

}  // namespace quantd::cpu::QUANTD_ISA
