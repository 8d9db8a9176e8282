#include "kernels/reference/hqq_solver.h"

#include <algorithm>
#include <array>
#include <span>

namespace quantd::reference {
namespace {

float Mean(std::span<const float> values) {
  OrderedMean mean(std::ssize(values));
  const size_t chunk_values = mean.chunk_rows() * OrderedMean::kLanes;
  for (size_t first = 0; first < values.size(); first += chunk_values) {
    std::array<float, OrderedMean::kLanes> lanes{};
    for (size_t i = first; i < std::min(first + chunk_values, values.size()); ++i)
      lanes[i % lanes.size()] += values[i];
    mean.AddChunk(lanes.data());
  }
  return mean.Finish();
}

}  // namespace

void SolveHqq(const QuantizeJob& job, std::vector<HqqBlock<float>>& blocks) {
  const Recipe& recipe = job.layout.recipe();
  const auto highest_code = static_cast<float>(TraitsOf(recipe.element).max);
  const int64_t width = job.layout.block_columns();
  std::vector<float> errors(blocks.size() * width);
  std::vector<float> zeros(width);
  HqqSchedule schedule(recipe.rule);
  do {
    int64_t index = 0;
    for (HqqBlock<float>& block : blocks) {
      for (float& zero : zeros) {
        const HqqTerms<float> terms =
            HqqStep(highest_code, block, schedule.shrinkage(), LoadFloat(recipe.input, job.input, index));
        errors[index++] = terms.error;
        zero = terms.zero;
      }
      block.zero = Mean(zeros);
    }
  } while (schedule.Continue(Mean(errors)));
}

}  // namespace quantd::reference
