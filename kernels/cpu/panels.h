// Cuts a task's rows into panels: as many blocks as stay in cache, and in one BlockTable, between the stages.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/stages.h"
#include "kernels/format/layout.h"

namespace quantd::cpu {

// The rows of a job that one thread does. They start at a multiple of the layout's row_multiple().
struct Rows {
  int64_t first = 0;
  int64_t end = 0;

  int64_t count() const { return end - first; }
};

// Blocks that are one row high may run on across rows. Higher ones lie side by side in one band.
struct Panel {
  int64_t first_block = 0;  // In the job, row-major.
  int64_t blocks = 0;
  int64_t row = 0;
  int64_t column = 0;
  int64_t height = 1;
  int64_t count = 0;           // The values in each of its `height` runs.
  int64_t prefetch_bytes = 0;  // From a value to one that is measured soon.
};

class PanelCutter {
 public:
  explicit PanelCutter(const Layout& layout)
      : layout_(layout),
        width_(std::min(layout.block_columns(), layout.columns())),
        blocks_per_row_(layout.blocks_per_row()),
        one_block_(layout.blocks_span_all_rows() && blocks_per_row_ == 1),
        height_(one_block_ ? 1 : layout.block_rows()) {}

  int64_t width() const { return width_; }

  // A block that is the whole tensor is cut as if each row were a block. They are all block 0.
  bool is_one_block() const { return one_block_; }

  // Stops when `visit` returns false.
  template <class Visitor>
  void ForEach(Rows rows, Visitor visit) const {
    if (height_ == 1 && !layout_.blocks_span_all_rows() ? layout_.columns() % width_ == 0 : one_block_) {
      AcrossRows(rows, visit);
    } else {
      InBands(rows, visit);
    }
  }

 private:
  // A panel is read twice, so it should fit in the first-level cache beside its codes and the next panel.
  static constexpr int64_t kPanelBytes = 4 << 10;
  // But blocks are measured and scaled a vector of them at a time, and filling one is worth twice that size.
  static constexpr int64_t kBlocksPerVector = 16;
  static constexpr int64_t kBytesAhead = 8 << 10;

  int64_t BlockBytes() const { return width_ * WorkingFloatBytes(layout_.recipe().input); }

  // A panel's codes must fill whole bytes, whatever the width.
  int64_t BlocksPerFlatPanel() const {
    const int64_t unit = width_ * layout_.recipe().codes.bits % 8 == 0 ? 1 : 4;
    const int64_t bytes = std::clamp(kBlocksPerVector * BlockBytes(), kPanelBytes, 2 * kPanelBytes);
    return std::clamp(bytes / BlockBytes() / unit * unit, unit, BlockTable::kCapacity);
  }

  // The rows are one long array of blocks, so short rows cost no more than long ones.
  template <class Visitor>
  void AcrossRows(Rows rows, Visitor visit) const {
    const int64_t per_panel = BlocksPerFlatPanel();
    const int64_t ahead = std::max(per_panel * BlockBytes(), kBytesAhead);
    const int64_t end = rows.end * blocks_per_row_;
    for (int64_t block = rows.first * blocks_per_row_; block < end; block += per_panel) {
      const int64_t blocks = std::min(per_panel, end - block);
      if (!visit(Panel{one_block_ ? 0 : block, blocks, block / blocks_per_row_,
                       block % blocks_per_row_ * width_, 1, blocks * width_, ahead})) {
        return;
      }
    }
  }

  template <class Visitor>
  void InBands(Rows rows, Visitor visit) const {
    constexpr int64_t kRowsAheadOfColumns = 4;
    const int64_t per_panel = height_ == 1 ? BlocksPerFlatPanel() : BlockTable::kCapacity;
    const int64_t rows_ahead = layout_.blocks_span_all_rows() ? kRowsAheadOfColumns : height_;
    for (int64_t row = rows.first; row < rows.end; row += height_) {
      for (int64_t block = 0; block < blocks_per_row_; block += per_panel) {
        const int64_t blocks = std::min(per_panel, blocks_per_row_ - block);
        if (!visit(Panel{row / height_ * blocks_per_row_ + block, blocks, row, block * width_,
                         std::min(height_, rows.end - row),
                         std::min(blocks * width_, layout_.columns() - block * width_),
                         rows_ahead * layout_.input_row_bytes()})) {
          return;
        }
      }
    }
  }

  const Layout& layout_;
  const int64_t width_;
  const int64_t blocks_per_row_;
  const bool one_block_;
  const int64_t height_;
};

}  // namespace quantd::cpu
