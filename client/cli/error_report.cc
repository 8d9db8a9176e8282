#include "client/cli/error_report.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/cli/console.h"

namespace quantd::client {

void PrintWorstLayers(std::vector<LayerError> layers) {
  constexpr size_t kListed = 10;
  if (layers.empty()) return;
  std::ranges::stable_sort(layers, {}, [](const LayerError& layer) { return layer.statistics.sqnr_db(); });
  const size_t listed = std::min(kListed, layers.size());
  PrintLine(absl::StrFormat("Error:   median SQNR %.1f dB; the worst %d of %d:",
                            layers[(layers.size() - 1) / 2].statistics.sqnr_db(), listed, layers.size()));
  PrintLine("  SQNR dB       RMSE    LARGEST   CLIPPED   FLUSHED  LAYER");
  layers.resize(listed);
  for (const auto& [name, error] : layers) {
    PrintLine(absl::StrFormat("  %7.1f  %9.2e  %9.2e  %7.3f%%  %7.3f%%  %s", error.sqnr_db(), error.rmse(),
                              error.largest_error(), 100 * error.clipped_share(), 100 * error.flushed_share(),
                              name));
  }
}

}  // namespace quantd::client
