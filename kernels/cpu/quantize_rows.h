#pragma once

#include <cstdint>

#include "kernels/backend.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu {

// Quantizes whole block rows of a job on the calling thread. Other threads may do other rows of it meanwhile.
ValueFaults QuantizeRows(StageSelector select, const QuantizeJob& job, int64_t first_row, int64_t end_row);

}  // namespace quantd::cpu
