#pragma once

#include <string>
#include <vector>

#include "quantd/v1/tensor.pb.h"

namespace quantd::client {

struct LayerError {
  std::string name;
  v1::ErrorStatistics statistics;
};

// Prints the median SQNR, and a table of the layers with the lowest.
void PrintWorstLayers(std::vector<LayerError> layers);

}  // namespace quantd::client
