// Cuts rows into panels that stay in cache, takes each through the stages, and stores its scales.
#include "kernels/cpu/quantize_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "kernels/format/rounding.h"

namespace quantd::cpu {
namespace {

// A panel is read twice, so it should fit in the first-level cache beside its codes and the next panel.
constexpr int64_t kPanelBytes = 8 << 10;

// A larger output would have left the caches before anyone read it.
constexpr int64_t kLargestCachedOutput = 16 << 20;

// Consecutive blocks, in row-major order. Either they are one row high, and may then span many rows, or they
// lie in one band of rows, and the last may be narrower than the rest.
struct Panel {
  int64_t first_block = 0;
  int64_t blocks = 0;
  int64_t row = 0;
  int64_t column = 0;
  int64_t height = 1;
  int64_t last_width = 0;
  int64_t prefetch_bytes = 0;
};

template <class Stored>
void StoreAs(uint32_t bits, std::byte* to) {
  const auto stored = static_cast<Stored>(bits);
  std::memcpy(to, &stored, sizeof stored);
}

// `Stored` is an unsigned integer of a stored scale's size.
template <class Stored>
class RowQuantizer {
 public:
  RowQuantizer(const Stages& stages, const QuantizeJob& job, int64_t first_row, int64_t end_row)
      : stages_(stages),
        job_(job),
        layout_(job.layout),
        recipe_(layout_.recipe()),
        first_row_(first_row),
        end_row_(end_row),
        width_(layout_.block_columns()),
        blocks_per_row_(layout_.blocks_per_row()),
        value_bytes_(WorkingFloatBytes(recipe_.input)),
        data_row_bytes_(layout_.parts()[Layout::kData].record_bytes),
        code_block_stride_(recipe_.packing == Packing::kFused ? data_row_bytes_
                                                              : width_ * recipe_.codes.bits / 8) {
    if (recipe_.packing == Packing::kTinygemm) {
      untransposed_ =
          std::make_unique_for_overwrite<std::byte[]>((end_row - first_row) * blocks_per_row_ * kPairBytes);
    }
  }

  ValueFaults Run() {
    if (layout_.block_rows() == 1 && layout_.columns() % width_ == 0) {
      RunAcrossRows();
    } else {
      RunInBands();
    }
    if (untransposed_ != nullptr && !faults_.any()) TransposePairs();
    return faults_;
  }

 private:
  static constexpr int64_t kPairBytes = 2 * sizeof(Stored);

  // The rows are one long array of blocks, so short rows cost no more than long ones.
  void RunAcrossRows() {
    const int64_t block_bytes = width_ * value_bytes_;
    const int64_t blocks_per_panel = std::clamp<int64_t>(kPanelBytes / block_bytes, 1, BlockTable::kCapacity);
    const int64_t end = end_row_ * blocks_per_row_;
    for (int64_t block = first_row_ * blocks_per_row_; block < end; block += blocks_per_panel) {
      RunPanel({.first_block = block,
                .blocks = std::min(blocks_per_panel, end - block),
                .row = block / blocks_per_row_,
                .column = block % blocks_per_row_ * width_,
                .last_width = width_,
                .prefetch_bytes = blocks_per_panel * block_bytes});
    }
  }

  void RunInBands() {
    for (int64_t row = first_row_; row < end_row_; row += layout_.block_rows()) {
      for (int64_t block = 0; block < blocks_per_row_; block += BlockTable::kCapacity) {
        const int64_t blocks = std::min(BlockTable::kCapacity, blocks_per_row_ - block);
        RunPanel({.first_block = row / layout_.block_rows() * blocks_per_row_ + block,
                  .blocks = blocks,
                  .row = row,
                  .column = block * width_,
                  .height = std::min(layout_.block_rows(), end_row_ - row),
                  .last_width = std::min(width_, layout_.columns() - (block + blocks - 1) * width_),
                  .prefetch_bytes = layout_.block_rows() * layout_.input_row_bytes()});
      }
    }
  }

  void RunPanel(const Panel& panel) {
    if (faults_.non_finite) return;
    ForEachRun(panel,
               [&](const cpu::Run& run, int64_t row) { stages_.measure(run, row > panel.row, table_); });

    const ScaleFaults found = stages_.scale(recipe_, panel.blocks, table_);
    faults_.non_finite = found.non_finite;
    if (found.overflows) {
      const int64_t block = std::ranges::find_if(table_.overflows, std::identity()) - table_.overflows;
      faults_.NoteOverflow((panel.first_block + block) / blocks_per_row_ * layout_.block_rows());
    }
    if (faults_.any()) return;

    ForEachRun(panel, [&](const cpu::Run& run, int64_t row) {
      const int64_t column = panel.column + run.first_block * width_;
      std::byte* codes = job_.parts[Layout::kData] + row * data_row_bytes_ + column * recipe_.codes.bits / 8;
      stages_.encode(recipe_, run, table_, {codes, code_block_stride_}, panel.prefetch_bytes);
    });
    StoreScales(panel);
  }

  template <class Visitor>
  void ForEachRun(const Panel& panel, Visitor visit) const {
    const int64_t whole = panel.last_width == width_ ? panel.blocks : panel.blocks - 1;
    for (int64_t row = panel.row; row < panel.row + panel.height; ++row) {
      const std::byte* input = job_.input + (row * layout_.columns() + panel.column) * value_bytes_;
      visit({input, 0, whole, width_}, row);
      if (whole < panel.blocks)
        visit({input + whole * width_ * value_bytes_, whole, 1, panel.last_width}, row);
    }
  }

  void StoreScales(const Panel& panel) {
    const int64_t blocks = panel.blocks;
    switch (recipe_.packing) {
      case Packing::kPlain:
      case Packing::kOffset32: {
        std::byte* to = job_.parts[Layout::kScale] + panel.first_block * sizeof(Stored);
        for (int64_t i = 0; i < blocks; ++i) StoreAs<Stored>(table_.scale[i], to + i * sizeof(Stored));
        break;
      }
      case Packing::kFused:
        StorePairs(blocks, job_.parts[Layout::kData] + (panel.row + 1) * data_row_bytes_ - kPairBytes,
                   data_row_bytes_);
        break;
      case Packing::kTinygemm: {
        const int64_t done = panel.first_block - first_row_ * blocks_per_row_;
        StorePairs(blocks, &untransposed_[done * kPairBytes], kPairBytes);
        PrefetchTransposed(done, done + blocks);
        break;
      }
    }
  }

  void StorePairs(int64_t blocks, std::byte* to, int64_t stride) const {
    for (int64_t i = 0; i < blocks; ++i, to += stride) {
      StoreAs<Stored>(table_.scale[i], to);
      StoreAs<Stored>(table_.zero[i], to + sizeof(Stored));
    }
  }

  // Each plane lies in another page, where the processor's own prefetching does not follow. Asking for a
  // share of the lines after each panel hides their misses behind the arithmetic.
  void PrefetchTransposed(int64_t first_pair, int64_t end_pair) const {
    constexpr int64_t kPairsPerLine = 64 / kPairBytes;
    const Part& part = layout_.parts()[Layout::kScale];
    const int64_t rows = end_row_ - first_row_;
    for (int64_t pair = first_pair; pair < end_pair; pair += kPairsPerLine) {
      const int64_t offset = pair / rows * part.plane_bytes + (first_row_ + pair % rows) * kPairBytes;
      __builtin_prefetch(job_.parts[Layout::kScale] + offset, /*rw=*/0, /*locality=*/2);
    }
  }

  // Done last, for all the rows: written as they come, each pair would touch another cache line.
  void TransposePairs() const {
    const Part& part = layout_.parts()[Layout::kScale];
    const int64_t rows = end_row_ - first_row_;
    const int64_t from_stride = blocks_per_row_ * kPairBytes;
    for (int64_t block = 0; block < blocks_per_row_; ++block) {
      const std::byte* from = &untransposed_[block * kPairBytes];
      std::byte* to = job_.parts[Layout::kScale] + block * part.plane_bytes + part.OffsetOfRow(first_row_);
#pragma GCC unroll 8
      for (int64_t row = 0; row < rows; ++row)
        std::memcpy(to + row * kPairBytes, from + row * from_stride, kPairBytes);
    }
  }

  BlockTable table_{};
  const Stages& stages_;
  const QuantizeJob& job_;
  const Layout& layout_;
  const Recipe& recipe_;
  const int64_t first_row_;
  const int64_t end_row_;
  const int64_t width_;
  const int64_t blocks_per_row_;
  const int64_t value_bytes_;
  const int64_t data_row_bytes_;
  const int64_t code_block_stride_;
  std::unique_ptr<std::byte[]> untransposed_;
  ValueFaults faults_;
};

float CastRows(const Stages& stages, const QuantizeJob& job, int64_t first_row, int64_t end_row) {
  const Layout& layout = job.layout;
  return stages.cast(job.input + first_row * layout.input_row_bytes(),
                     (end_row - first_row) * layout.columns(),
                     job.parts[Layout::kData] + layout.parts()[Layout::kData].OffsetOfRow(first_row),
                     layout.output_bytes() > kLargestCachedOutput);
}

ValueFaults Cast(const Stages& stages, const QuantizeJob& job, int64_t first_row, int64_t end_row) {
  const auto fits = [&](float largest) {
    return std::isfinite(RoundTo(CastTarget(job.layout.recipe()), largest));
  };
  const float largest = CastRows(stages, job, first_row, end_row);
  if (!std::isfinite(largest)) return {.non_finite = true};
  if (fits(largest)) return {};
  int64_t row = first_row;
  while (fits(CastRows(stages, job, row, row + 1))) ++row;
  return {.overflow_row = row};
}

}  // namespace

ValueFaults QuantizeRows(StageSelector select, const QuantizeJob& job, int64_t first_row, int64_t end_row) {
  const Recipe& recipe = job.layout.recipe();
  const Stages stages = select(recipe);
  if (recipe.rule == Rule::kCast) return Cast(stages, job, first_row, end_row);
  if (recipe.scale_storage == DType::kF32)
    return RowQuantizer<uint32_t>(stages, job, first_row, end_row).Run();
  return RowQuantizer<uint16_t>(stages, job, first_row, end_row).Run();
}

}  // namespace quantd::cpu
