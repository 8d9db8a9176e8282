#pragma once

#include <span>

#include "kernels/cpu/stages.h"
#include "kernels/cpu/workers.h"
#include "kernels/jobs.h"

namespace quantd::cpu {

void FindRanges(const Kernels& kernels, Workers& workers, std::span<MeasureJob* const> jobs);

}  // namespace quantd::cpu
