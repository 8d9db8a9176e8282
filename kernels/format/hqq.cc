#include "kernels/format/hqq.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace quantd {

HqqSchedule::HqqSchedule(Rule rule)
    : growth_(rule == Rule::kHqq ? 1.01 : 1.0), best_error_(rule == Rule::kHqq ? 10000.0F : INFINITY) {}

float HqqSchedule::shrinkage() const { return static_cast<float>(1 / beta_); }

bool HqqSchedule::Continue(float mean_error) {
  constexpr int kMaxSteps = 20;
  beta_ *= growth_;
  if (!(mean_error < best_error_)) return false;
  best_error_ = mean_error;
  return ++steps_ < kMaxSteps;
}

OrderedMean::OrderedMean(int64_t count)
    : count_(count),
      chunk_bits_(std::max(4, std::countr_zero(std::bit_ceil<uint64_t>(count / kLanes)) / 4)) {}

int64_t OrderedMean::chunk_rows() const { return int64_t{1} << chunk_bits_; }

void OrderedMean::AddChunk(const float* lanes) {
  std::copy_n(lanes, kLanes, levels_[0]);
  if (++chunks_ * chunk_rows() * kLanes > count_) return;  // A short chunk stays at the first level.
  // A level is carried into the next each time that it has taken chunk_rows() sums.
  for (int level = 1; level < 4; ++level) {
    for (int i = 0; i < kLanes; ++i) levels_[level][i] += std::exchange(levels_[level - 1][i], 0.0F);
    if (chunks_ % (int64_t{1} << (level * chunk_bits_)) != 0) break;
  }
}

float OrderedMean::Finish() const {
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i)
    lanes[i] = ((levels_[0][i] + levels_[1][i]) + levels_[2][i]) + levels_[3][i];
  return OfOneChunk(lanes, count_);
}

}  // namespace quantd
