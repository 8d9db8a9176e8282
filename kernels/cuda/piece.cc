#include "kernels/cuda/piece.h"

#include <algorithm>
#include <cstring>

namespace quantd::cuda {
namespace {

int64_t Aligned(int64_t bytes) { return CeilDiv(bytes, Piece::kAlignment) * Piece::kAlignment; }

bool IsCast(const Layout& layout) { return layout.recipe().rule == Rule::kCast; }

// The values from one staged row to the next.
int64_t Pitch(const Layout& layout) {
  return IsCast(layout) ? layout.columns() : CeilDiv(layout.columns(), kRunValues) * kRunValues;
}

int64_t ScaleBytesPerBlockRow(const Layout& layout) {
  return layout.blocks_per_row() * ScaleRecordBytes(layout.recipe());
}

template <class Byte>
struct Rows {
  Byte* first;
  int64_t pitch_bytes;
};

void CopyRows(Rows<std::byte> to, Rows<const std::byte> from, int64_t rows, int64_t row_bytes) {
  if (to.pitch_bytes == row_bytes && from.pitch_bytes == row_bytes) {
    std::memcpy(to.first, from.first, rows * row_bytes);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to.first + row * to.pitch_bytes, from.first + row * from.pitch_bytes, row_bytes);
  }
}

// Fills from `padding` to `end` with the value before it.
template <int kValueBytes>
void RepeatLastValue(std::byte* padding, const std::byte* end) {
  for (std::byte* next = padding; next < end; next += kValueBytes) {
    std::memcpy(next, padding - kValueBytes, kValueBytes);
  }
}

}  // namespace

int64_t Piece::runs() const { return CeilDiv(rows_ * Pitch(layout()), kRunValues); }

int64_t Piece::input_bytes() const { return Aligned(runs() * RunInputBytes(layout().recipe().input)); }

int64_t Piece::code_bytes() const { return Aligned(runs() * RunCodeBytes(layout().recipe().codes.bits)); }

int64_t Piece::output_bytes() const {
  return code_bytes() + Aligned(CeilDiv(rows_, layout().block_rows()) * ScaleBytesPerBlockRow(layout()));
}

int64_t Piece::RowsThatFit(const Layout& layout, int64_t bytes) {
  const int64_t values = layout.block_rows() * Pitch(layout);
  const int64_t input = values * WorkingFloatBytes(layout.recipe().input);
  const int64_t output = values * layout.recipe().codes.bits / 8 + ScaleBytesPerBlockRow(layout);
  return std::max<int64_t>(bytes / std::max(input, output), 1) * layout.block_rows();
}

DeviceMatrix Piece::OnDevice(const std::byte* input, std::byte* output, DeviceFaults* faults) const {
  return {
      .recipe = layout().recipe(),
      .rows = rows_,
      .columns = layout().columns(),
      .runs_per_row = CeilDiv(layout().columns(), kRunValues),
      .block_rows = layout().block_rows(),
      .block_runs = CeilDiv(layout().block_columns(), kRunValues),
      .blocks_per_row = layout().blocks_per_row(),
      .input = input,
      .codes = output,
      .scales = output + code_bytes(),
      .faults = faults,
  };
}

void Piece::StageInput(std::byte* input) const {
  const DType dtype = layout().recipe().input;
  const std::byte* source = job_->input + first_row_ * layout().input_row_bytes();
  // Rows that need no padding between them are copied as one.
  const int64_t lines = Pitch(layout()) == layout().columns() ? 1 : rows_;
  const int64_t line_bytes = rows_ / lines * layout().input_row_bytes();
  const int64_t padded_bytes = runs() / lines * RunInputBytes(dtype);
  const auto pad = dtype == DType::kF32 ? RepeatLastValue<4> : RepeatLastValue<2>;
  for (int64_t line = 0; line < lines; ++line) {
    std::byte* staged = input + line * padded_bytes;
    std::memcpy(staged, source + line * line_bytes, line_bytes);
    pad(staged + line_bytes, staged + padded_bytes);
  }
}

void Piece::DeliverOutput(const std::byte* output, const DeviceFaults& faults) const {
  job_->faults.non_finite |= faults.non_finite != 0;
  if (const auto row = static_cast<int64_t>(faults.overflow_row); row != ValueFaults::kNoRow) {
    job_->faults.NoteOverflow(first_row_ + row);
  }

  const Part& data = layout().parts()[Layout::kData];
  const int bits = layout().recipe().codes.bits;
  CopyRows({job_->parts[Layout::kData] + data.OffsetOfRow(first_row_), data.record_bytes},
           {output, Pitch(layout()) * bits / 8}, rows_, layout().columns() * bits / 8);
  if (!IsCast(layout())) DeliverScales(output + code_bytes());
}

void Piece::DeliverScales(const std::byte* records) const {
  if (layout().recipe().packing == Packing::kFused) {
    // Kernels keep the records apart, because inside the rows they would misalign every store.
    const Part& data = layout().parts()[Layout::kData];
    const int64_t record_bytes = ScaleRecordBytes(layout().recipe());
    std::byte* first = job_->parts[Layout::kData] + data.OffsetOfRow(first_row_ + 1) - record_bytes;
    CopyRows({first, data.record_bytes}, {records, record_bytes}, rows_, record_bytes);
    return;
  }
  const Part& part = layout().parts()[Layout::kScale];
  const int64_t plane_bytes = CeilDiv(rows_, part.rows_per_record) * part.record_bytes;
  CopyRows({job_->parts[Layout::kScale] + part.OffsetOfRow(first_row_), part.plane_bytes},
           {records, plane_bytes}, part.planes, plane_bytes);
}

}  // namespace quantd::cuda
