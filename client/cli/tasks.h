// What a run has to do, whatever the output format: each task takes bytes from one file to another.
#pragma once

#include <cstdint>
#include <vector>

#include "client/cli/file.h"
#include "client/cli/safetensors.h"
#include "client/cpp/slabbed_parts.h"
#include "quantd/v1/plan.pb.h"
#include "quantd/v1/quantize.pb.h"

namespace quantd::client {

struct QuantizeTask {
  const File* input = nullptr;
  const StoredTensor* tensor = nullptr;
  const v1::TensorPlan* plan = nullptr;
  const File* output = nullptr;
  std::vector<int64_t> output_offsets;  // For each of the plan's outputs.
};

struct DequantizeTask {
  const File* input = nullptr;
  v1::DequantizeHeader header;
  SlabbedParts parts;
  std::vector<int64_t> input_offsets;  // For each part.
  const File* output = nullptr;
  std::vector<int64_t> output_offsets;  // Just one.
};

struct CopyTask {
  const File* input = nullptr;
  int64_t input_offset = 0;
  int64_t bytes = 0;
  const File* output = nullptr;
  int64_t output_offset = 0;
};

// Points into the checkpoint, the plan and the staged output, which must outlive it.
struct Tasks {
  std::vector<QuantizeTask> quantize;
  std::vector<DequantizeTask> dequantize;
  std::vector<CopyTask> copy;
  bool statistics = false;  // Whether to ask for each quantized tensor's error.
};

}  // namespace quantd::client
