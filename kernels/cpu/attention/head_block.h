// What attention and its projections share: a thread's share of a job, its memory, and its way in and out.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/attention_jobs.h"
#include "kernels/base/errors.h"
#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/products/buffer.h"
#include "kernels/cpu/workers.h"

namespace quantd::cpu {

// Some heads of some rows. Each pair is a line of the matrices that it multiplies, one head's after
// another's.
template <class Job>
struct HeadBlock {
  Job* job = nullptr;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_head = 0;
  int64_t heads = 0;

  int64_t lines() const { return rows * heads; }
  int64_t end_head() const { return first_head + heads; }
  int64_t LineOf(int64_t head) const { return (head - first_head) * rows; }
};

// Hands out rows of floats from a thread's memory. Without any, it only counts them.
class FloatArena {
 public:
  explicit FloatArena(std::byte* memory = nullptr) : memory_(reinterpret_cast<float*>(memory)) {}

  // A cache line more than the padding keeps the rows from falling into the same sets of the cache.
  FloatRows Take(int64_t rows, int64_t columns) {
    const int64_t stride = RoundUp(columns, kMaxPanelWidth) + 16;
    const FloatRows taken{memory_ == nullptr ? nullptr : memory_ + floats_, stride};
    floats_ += rows * stride;
    return taken;
  }
  float* Take(int64_t floats) { return Take(1, floats).first; }

  int64_t bytes() const { return floats_ * int64_t{sizeof(float)}; }

 private:
  float* memory_;
  int64_t floats_ = 0;
};

inline FloatRows Within(FloatRows rows, int64_t row, int64_t column = 0) {
  return {rows.first + row * rows.stride + column, rows.stride};
}

// Writes `factor` times the scale of each of a head's channels, or their offsets, and pads them with zeros.
// Scales by row count as 1 and 0 here, and ReadHead applies them.
void FillScales(const HeadCodes& codes, int64_t head, float factor, float* scales);
void FillOffsets(const HeadCodes& codes, int64_t head, float* offsets);

void ReadHead(const AttentionKernels& kernels, Element element, const HeadCodes& codes, int64_t row,
              int64_t head, const float* scales, const float* offsets, float* values);

// Stores one head of a block's rows: each line of `sums` times `factors`.
template <class Job>
void FinishHead(const AttentionKernels& kernels, const HeadBlock<Job>& block, int64_t head, FloatRows sums,
                const float* factors, AttentionFindings& findings) {
  const Job& job = *block.job;
  const auto [scale, offset] = job.results.quantizer.value_or(TensorScale{});
  const ResultRule rule{job.element, job.results.quantizer.has_value(), scale, offset, job.results.dtype};
  const int64_t head_bytes = job.result_channels() * job.results.value_bytes();
  ResultRange range;
  for (int64_t row = 0; row < block.rows; ++row) {
    kernels.finish(rule, Within(sums, row).first, factors, job.result_channels(),
                   job.results.data + ((block.first_row + row) * job.heads + head) * head_bytes, range);
  }
  findings.Merge({range.low, range.high, range.non_finite});
}

// A Runner takes its memory in its constructor, says how many products() it has, and Runs to its findings.
template <class Runner, class Set, class Job>
absl::Status RunBlocks(const Set& set, Workers& workers, const std::vector<HeadBlock<Job>>& blocks) {
  // About as long as reading a byte takes.
  constexpr int64_t kProductsPerByte = 8;
  int64_t bytes = 0;
  int64_t effort = 0;
  for (const HeadBlock<Job>& block : blocks) {
    block.job->findings = {};
    FloatArena counter;
    effort += Runner(set, block, counter).products() / kProductsPerByte;
    bytes = std::max(bytes, counter.bytes());
  }
  std::vector<Buffer> memory(std::min<size_t>(workers.threads(), blocks.size()));
  for (Buffer& each : memory) {
    QUANTD_ASSIGN_OR_RETURN(each, Buffer::Allocate(bytes));
  }

  // From the last, since under a causal mask those take longest.
  std::vector<AttentionFindings> findings(blocks.size());
  std::atomic<int64_t> left = std::ssize(blocks);
  workers.Run(memory.size(), effort, [&](size_t thread) {
    for (int64_t index = --left; index >= 0; index = --left) {
      FloatArena arena(memory[thread].data());
      findings[index] = Runner(set, blocks[index], arena).Run();
    }
  });
  for (size_t index = 0; index < blocks.size(); ++index) blocks[index].job->findings.Merge(findings[index]);
  return absl::OkStatus();
}

}  // namespace quantd::cpu
