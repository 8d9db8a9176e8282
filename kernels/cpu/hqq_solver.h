#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/stages.h"
#include "kernels/cpu/workers.h"
#include "kernels/jobs.h"

namespace quantd::cpu {

struct HqqSolution {
  std::vector<float> zeros;
  std::vector<float> factors;
};

// For a job with at least one row. Empty if its input is not finite.
std::optional<HqqSolution> SolveHqq(const Kernels& kernels, Workers& workers, const QuantizeJob& job);

}  // namespace quantd::cpu
