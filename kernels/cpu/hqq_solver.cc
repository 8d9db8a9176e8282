#include "kernels/cpu/hqq_solver.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/cpu/find_ranges.h"
#include "kernels/format/hqq.h"

namespace quantd::cpu {

std::optional<HqqSolution> SolveHqq(const Kernels& kernels, Workers& workers, const QuantizeJob& job) {
  const Layout& layout = job.layout;
  const Recipe& recipe = layout.recipe();
  const int64_t width = layout.block_columns();
  HqqSolution solution{std::vector<float>(layout.blocks()), std::vector<float>(layout.blocks())};
  std::vector<float>& zeros = solution.zeros;
  std::vector<float>& factors = solution.factors;

  // The two arrays hold the blocks' ranges at first.
  MeasureJob ranges{recipe.input, layout.blocks(), width,         Axis::kRow,
                    job.input,    zeros.data(),    factors.data()};
  FindRanges(kernels, workers, std::array{&ranges});
  if (ranges.non_finite) return std::nullopt;
  for (size_t i = 0; i < zeros.size(); ++i) {
    const HqqBlock<float> start = HqqStart(recipe, zeros[i], factors[i]);
    zeros[i] = start.zero;
    factors[i] = start.factor;
  }

  // A task is whole blocks and whole chunks of the errors' sum, so the result does not depend on the threads.
  const int64_t count = layout.rows() * layout.columns();
  const int64_t chunk_rows = OrderedMean(count).chunk_rows();
  const int64_t chunk_values = chunk_rows * OrderedMean::kLanes;
  const int64_t unit = std::lcm(width, chunk_values);
  const int64_t value_bytes = WorkingFloatBytes(recipe.input);
  const int64_t task_values = std::max<int64_t>(workers.task_bytes() / value_bytes / unit, 1) * unit;
  std::vector<std::array<float, OrderedMean::kLanes>> chunk_sums(CeilDiv(count, chunk_values));

  const Stages stages = kernels.select(recipe, width);
  for (HqqSchedule schedule(recipe.rule);;) {
    workers.Run(CeilDiv(count, task_values), layout.input_bytes(), [&](size_t task) {
      const int64_t first = static_cast<int64_t>(task) * task_values;
      stages.hqq_pass(recipe, {{job.input + first * value_bytes, std::min(task_values, count - first), width},
                               &factors[first / width],
                               &zeros[first / width],
                               schedule.shrinkage(),
                               chunk_rows,
                               chunk_sums[first / chunk_values].data()});
    });
    OrderedMean error(count);
    for (const auto& lanes : chunk_sums) error.AddChunk(lanes.data());
    if (!schedule.Continue(error.Finish())) return solution;
  }
}

}  // namespace quantd::cpu
