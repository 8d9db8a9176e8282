// A thread takes one head of some rows, and dequantizes that head's weights a few rows at a time.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/attention/head_block.h"
#include "kernels/cpu/dequantize_rows.h"

namespace quantd::cpu {
namespace {

using ProjectionBlock = HeadBlock<ProjectionJob>;

// Enough to pay for dequantizing the weights.
constexpr int64_t kProjectedRows = 192;

class ProjectionRunner {
 public:
  ProjectionRunner(const InstructionSet& set, const ProjectionBlock& block, FloatArena& arena)
      : set_(set),
        kernels_(*set.attention),
        block_(block),
        job_(*block.job),
        layout_(job_.weights->layout),
        input_(arena.Take(block.rows, job_.input.channels)),
        sums_(arena.Take(block.rows, job_.result_channels())),
        scales_(arena.Take(std::max(job_.input.channels, job_.result_channels()))),
        offsets_(arena.Take(job_.input.channels)),
        weights_(arena.Take(std::min(kMaxPanelWidth + 2 * layout_.row_multiple(), layout_.rows()) *
                                layout_.columns() +
                            kMaxPanelWidth)),
        panel_{arena.Take(kPanelDepth * kMaxPanelWidth), kernels_.panel_width} {}

  int64_t products() const { return (block_.rows + 16) * job_.block_rows * layout_.columns(); }

  AttentionFindings Run() {
    const int64_t head = block_.first_head;
    FillScales(job_.input, head, 1, scales_);
    FillOffsets(job_.input, head, offsets_);
    for (int64_t row = 0; row < block_.rows; ++row) {
      ReadHead(kernels_, job_.element, job_.input, block_.first_row + row, head, scales_, offsets_,
               Within(input_, row).first);
    }

    for (int64_t first = 0; first < job_.block_rows; first += kMaxPanelWidth) {
      const int64_t count = std::min(kMaxPanelWidth, job_.block_rows - first);
      const FloatRows weights = Dequantize(job_.FirstRowOf(head) + first, count);
      if (job_.transposed) {
        AddAsTerms(weights, first, count);
      } else {
        MultiplyAsOutputs(weights, first, count);
      }
    }

    for (int64_t row = 0; row < block_.rows; ++row) {
      const float* input = Within(input_, row).first;
      std::copy(input + job_.summed_channels(), input + job_.input.channels,
                Within(sums_, row, job_.product_channels()).first);
    }
    std::fill_n(scales_, job_.result_channels(), 1.0F);
    AttentionFindings findings;
    FinishHead(kernels_, block_, head, sums_, scales_, findings);
    return findings;
  }

 private:
  // A head's rows need not start or end with the blocks of their scales.
  FloatRows Dequantize(int64_t first, int64_t count) const {
    const int64_t multiple = layout_.row_multiple();
    const Rows rows{first / multiple * multiple, std::min(RoundUp(first + count, multiple), layout_.rows())};
    DequantizeRows(*set_.stages, {.layout = layout_, .parts = job_.weights->parts}, rows,
                   reinterpret_cast<std::byte*>(weights_));
    // The last row's last panel reaches this far.
    std::fill_n(weights_ + rows.count() * layout_.columns(), kMaxPanelWidth, 0.0F);
    return Within({weights_, layout_.columns()}, first - rows.first);
  }

  void AddAsTerms(FloatRows weights, int64_t first, int64_t count) const {
    for (int64_t column = 0; column < layout_.columns(); column += kernels_.panel_width) {
      kernels_.multiply(Within(input_, 0, first), block_.rows, Within(weights, 0, column), count, first > 0,
                        Within(sums_, 0, column));
    }
  }

  void MultiplyAsOutputs(FloatRows weights, int64_t first, int64_t count) const {
    std::array<const std::byte*, kMaxPanelWidth> rows{};
    for (int64_t i = 0; i < kMaxPanelWidth; ++i)
      rows[i] = reinterpret_cast<const std::byte*>(Within(weights, std::min(i, count - 1)).first);
    for (int64_t output = 0; output < count; output += kernels_.panel_width) {
      for (int64_t column = 0; column < layout_.columns(); column += kPanelDepth) {
        const int64_t depth = std::min(kPanelDepth, layout_.columns() - column);
        kernels_.floats_to_panel({&rows[output], column * int64_t{sizeof(float)}, depth}, panel_.first);
        kernels_.multiply(Within(input_, 0, column), block_.rows, panel_, depth, column > 0,
                          Within(sums_, 0, first + output));
      }
    }
  }

  const InstructionSet& set_;
  const AttentionKernels& kernels_;
  const ProjectionBlock& block_;
  const ProjectionJob& job_;
  const Layout& layout_;

  const FloatRows input_;
  const FloatRows sums_;
  float* const scales_;
  float* const offsets_;
  float* const weights_;
  const FloatRows panel_;
};

}  // namespace

absl::Status Project(const InstructionSet& set, Workers& workers, std::span<ProjectionJob* const> jobs) {
  std::vector<ProjectionBlock> blocks;
  for (ProjectionJob* job : jobs) {
    for (int64_t head = 0; head < job->heads; ++head) {
      for (int64_t row = 0; row < job->rows; row += kProjectedRows)
        blocks.push_back({job, row, std::min(kProjectedRows, job->rows - row), head, 1});
    }
  }
  return RunBlocks<ProjectionRunner>(set, workers, blocks);
}

}  // namespace quantd::cpu
