// The formats, one value at a time and with no thought for speed.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/backend.h"
#include "kernels/format/scale_rule.h"

namespace quantd {
namespace {

struct Rectangle {
  int64_t first_row, end_row;
  int64_t first_column, end_column;
};

float ValueAt(const QuantizeJob& job, int64_t row, int64_t column) {
  return LoadFloat(job.layout.recipe().input, job.input, row * job.layout.columns() + column);
}

void StoreFloat(DType dtype, float value, std::byte* values, int64_t index) {
  const uint32_t stored = ToStorage(dtype, value);
  std::memcpy(values + index * WorkingFloatBytes(dtype), &stored, WorkingFloatBytes(dtype));
}

bool IsBelow(float a, float b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }

BlockScale<float> ScaleOf(const QuantizeJob& job, const Rectangle& block) {
  float low = INFINITY;
  float high = -INFINITY;
  for (int64_t row = block.first_row; row < block.end_row; ++row) {
    for (int64_t column = block.first_column; column < block.end_column; ++column) {
      low = std::min(low, ValueAt(job, row, column), IsBelow);
      high = std::max(high, ValueAt(job, row, column), IsBelow);
    }
  }
  const Recipe& recipe = job.layout.recipe();
  return ComputeBlockScale(recipe, low, NeedsMinAndMax(recipe) ? high : std::max(Abs(low), Abs(high)));
}

void StoreScale(QuantizeJob& job, const Rectangle& block, const BlockScale<float>& scale) {
  const Layout& layout = job.layout;
  const DType dtype = layout.recipe().scale_storage;
  const int64_t block_row = block.first_row / layout.block_rows();
  const int64_t block_column = block.first_column / layout.block_columns();
  const auto store_pair = [&](std::byte* values, int64_t index) {
    StoreFloat(dtype, scale.scale, values, index);
    StoreFloat(dtype, scale.zero, values, index + 1);
  };
  switch (layout.recipe().packing) {
    case Packing::kPlain:
    case Packing::kOffset32:
      StoreFloat(dtype, scale.scale, job.parts[Layout::kScale],
                 block_row * layout.blocks_per_row() + block_column);
      break;
    case Packing::kTinygemm:
      store_pair(job.parts[Layout::kScale], 2 * (block_column * layout.rows() + block_row));
      break;
    case Packing::kFused:
      store_pair(job.parts[Layout::kData] + layout.parts()[Layout::kData].OffsetOfRow(block.end_row), -2);
      break;
  }
}

void StoreCode(QuantizeJob& job, int64_t row, int64_t column, uint32_t code) {
  const CodeStorage storage = job.layout.recipe().codes;
  const int per_byte = 8 / storage.bits;
  const auto slot = static_cast<int>(column % per_byte);
  const int shift = (storage.high_first ? per_byte - 1 - slot : slot) * storage.bits;
  std::byte& byte =
      job.parts[Layout::kData][job.layout.parts()[Layout::kData].OffsetOfRow(row) + column / per_byte];
  if (slot == 0) byte = std::byte{0};
  byte |= static_cast<std::byte>(code << shift);
}

void QuantizeBlock(QuantizeJob& job, const Rectangle& block) {
  const Recipe& recipe = job.layout.recipe();
  const BlockScale<float> scale = ScaleOf(job, block);
  if (scale.overflows) {
    job.faults.NoteOverflow(block.first_row);
    return;
  }
  StoreScale(job, block, scale);
  for (int64_t row = block.first_row; row < block.end_row; ++row) {
    for (int64_t column = block.first_column; column < block.end_column; ++column) {
      StoreCode(job, row, column, EncodeValue(recipe, ScaleValue(recipe, scale, ValueAt(job, row, column))));
    }
  }
}

void Cast(QuantizeJob& job) {
  const DType target = CastTarget(job.layout.recipe());
  for (int64_t row = 0; row < job.layout.rows(); ++row) {
    for (int64_t column = 0; column < job.layout.columns(); ++column) {
      const float value = RoundTo(target, ValueAt(job, row, column));
      if (!std::isfinite(value)) job.faults.NoteOverflow(row);
      StoreFloat(target, value, job.parts[Layout::kData], row * job.layout.columns() + column);
    }
  }
}

bool HoldsNonFinite(const QuantizeJob& job) {
  for (int64_t i = 0; i < job.layout.rows() * job.layout.columns(); ++i) {
    if (!std::isfinite(LoadFloat(job.layout.recipe().input, job.input, i))) return true;
  }
  return false;
}

void Run(QuantizeJob& job) {
  const Layout& layout = job.layout;
  job.faults = {.non_finite = HoldsNonFinite(job)};
  if (job.faults.non_finite) return;
  if (layout.recipe().rule == Rule::kCast) {
    Cast(job);
    return;
  }
  for (int64_t row = 0; row < layout.rows(); row += layout.block_rows()) {
    for (int64_t column = 0; column < layout.columns(); column += layout.block_columns()) {
      QuantizeBlock(job, {row, std::min(row + layout.block_rows(), layout.rows()), column,
                          std::min(column + layout.block_columns(), layout.columns())});
    }
  }
}

class ReferenceBackend final : public Backend {
 public:
  const DeviceInfo& info() const override { return info_; }

  absl::Status Quantize(std::span<QuantizeJob* const> jobs) override {
    for (QuantizeJob* job : jobs) Run(*job);
    return absl::OkStatus();
  }

 private:
  DeviceInfo info_{.id = "reference", .description = "scalar code"};
};

}  // namespace

std::unique_ptr<Backend> CreateReferenceBackend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace quantd
