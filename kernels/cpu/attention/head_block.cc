#include "kernels/cpu/attention/head_block.h"

namespace quantd::cpu {
namespace {

void FillChannels(const HeadCodes& codes, int64_t head, const float* given, float neutral, float factor,
                  float* to) {
  if (given != nullptr && codes.axis == Axis::kColumn) {
    const float* first = given + codes.ScaleIndex(0, head, 0);
    std::transform(first, first + codes.channels, to, [factor](float each) { return each * factor; });
  } else {
    std::fill_n(to, codes.channels,
                (given != nullptr && codes.axis == Axis::kTensor ? *given : neutral) * factor);
  }
  std::fill(to + codes.channels, to + RoundUp(codes.channels, kMaxPanelWidth), 0.0F);
}

}  // namespace

void FillScales(const HeadCodes& codes, int64_t head, float factor, float* scales) {
  FillChannels(codes, head, codes.scales, 1, factor, scales);
}

void FillOffsets(const HeadCodes& codes, int64_t head, float* offsets) {
  FillChannels(codes, head, codes.offsets, 0, 1, offsets);
}

void ReadHead(const AttentionKernels& kernels, Element element, const HeadCodes& codes, int64_t row,
              int64_t head, const float* scales, const float* offsets, float* values) {
  const bool by_row = codes.axis == Axis::kRow;
  kernels.read_row(element, codes.At(row, head), codes.channels,
                   {by_row ? codes.scales[row] : 1.0F, by_row ? codes.Offset(row) : 0.0F, scales, offsets},
                   values);
}

}  // namespace quantd::cpu
