#pragma once

#include <vector>

#include "kernels/format/hqq.h"
#include "kernels/jobs.h"

namespace quantd::reference {

// Improves the zeros of a job's blocks, which come from HqqStart, in row-major order.
void SolveHqq(const QuantizeJob& job, std::vector<HqqBlock<float>>& blocks);

}  // namespace quantd::reference
