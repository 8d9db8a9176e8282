#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/base/errors.h"
#include "kernels/cpu/products/pass.h"

namespace quantd::cpu {
namespace {

void WidenQuads(const int8_t* __restrict codes, int64_t count, int16_t* __restrict wide) {
  const int64_t whole = count / 4 * 4;
  for (int64_t i = 0; i < whole; i += 4) {
    wide[i] = int16_t{codes[i]};
    wide[i + 1] = int16_t{codes[i + 2]};
    wide[i + 2] = int16_t{codes[i + 1]};
    wide[i + 3] = int16_t{codes[i + 3]};
  }
  for (int64_t i = whole; i < count; ++i) wide[whole + i % 2 * 2 + i % 4 / 2] = int16_t{codes[i]};
}

class IntegerPass final : public Pass {
 public:
  IntegerPass(const IntegerKernels& kernels, const PackedLayer& layer, std::span<const InputRow> rows)
      : kernels_(kernels),
        layer_(layer),
        form_(layer.plan.integers),
        rows_(rows),
        code_bytes_(kernels.wants_wide_inputs(form_.bits) ? 2 : 1),
        // An odd count of cache lines keeps a tile's rows in different cache sets.
        stride_(64 * (CeilDiv(form_.columns * code_bytes_, 64) | 1)),
        runs_(rows.size() * form_.runs) {}

  absl::Status Allocate() {
    QUANTD_ASSIGN_OR_RETURN(codes_, Buffer::Allocate(std::ssize(rows_) * stride_));
    return absl::OkStatus();
  }

  void Pack(Rows rows) override {
    for (int64_t i = rows.first; i < rows.end; ++i) {
      const auto& [input, row] = rows_[i];
      const auto* codes = reinterpret_cast<const int8_t*>(input->parts[Layout::kData]) + row * form_.columns;
      PackCodes(codes, codes_.data() + i * stride_);
      for (int64_t run = 0, column = 0; run < form_.runs; ++run, column += form_.run_columns) {
        const StoredValue stored = ReadStoredValue(*input->job->activations, input->parts, row, column);
        const int64_t end = std::min(column + form_.run_columns, form_.columns);
        runs_[i * form_.runs + run] = {stored.scale, stored.zero,
                                       std::accumulate(codes + column, codes + end, 0)};
      }
    }
  }

  void AddSums(Rows rows, Rows outputs, Sums sums) const override {
    const IntegerRows inputs{rows.count(), codes_.data() + rows.first * stride_, stride_,
                             &runs_[rows.first * form_.runs]};
    for (int64_t output = outputs.first; output < outputs.end; output += kernels_.panel_outputs) {
      kernels_.multiply(form_, layer_.data.data() + output / kernels_.panel_outputs * form_.panel_bytes,
                        inputs, {sums.first + (output - outputs.first), sums.stride});
    }
  }

 private:
  void PackCodes(const int8_t* codes, std::byte* to) const {
    const int64_t whole_steps =
        form_.columns / IntegerForm::kStepColumns * IntegerForm::kStepColumns * code_bytes_;
    std::memset(to + whole_steps, 0, stride_ - whole_steps);
    if (code_bytes_ == 2) {
      WidenQuads(codes, form_.columns, reinterpret_cast<int16_t*>(to));
    } else {
      std::memcpy(to, codes, form_.columns);
    }
  }

  const IntegerKernels& kernels_;
  const PackedLayer& layer_;
  const IntegerForm form_;
  const std::span<const InputRow> rows_;
  const int64_t code_bytes_;
  const int64_t stride_;
  std::vector<InputRun> runs_;
  Buffer codes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Pass>> Pass::ForIntegers(const IntegerKernels& kernels,
                                                        const PackedLayer& layer,
                                                        std::span<const InputRow> rows) {
  auto pass = std::make_unique<IntegerPass>(kernels, layer, rows);
  QUANTD_RETURN_IF_ERROR(pass->Allocate());
  return pass;
}

}  // namespace quantd::cpu
