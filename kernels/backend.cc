#include "kernels/backend.h"

#include <array>

#include "absl/cleanup/cleanup.h"
#include "kernels/base/errors.h"

namespace quantd {

absl::Status MeasureAndQuantize(Backend& backend, QuantizeJob& job) {
  if (!job.layout.NeedsRange() || job.given.low != nullptr) return backend.Quantize(std::array{&job});

  MeasureJob measure = MeasureJob::ForRangeOf(job.layout, job.input);
  std::vector<float> low(measure.ranges());
  std::vector<float> high(measure.ranges());
  measure.low = low.data();
  measure.high = high.data();
  QUANTD_RETURN_IF_ERROR(backend.Measure(std::array{&measure}));
  job.faults = {.non_finite = measure.non_finite};
  if (measure.non_finite) return absl::OkStatus();

  job.given = {.low = low.data(), .high = high.data()};
  const absl::Cleanup forget_range = [&job] { job.given = {}; };
  return backend.Quantize(std::array{&job});
}

}  // namespace quantd
