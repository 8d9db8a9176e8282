#include "client/cli/matrix_input.h"

#include <algorithm>
#include <bit>

#include "client/cpp/errors.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/tensor_spec.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

// Each slab of a transposed matrix costs a read for every column, so they are large.
constexpr int64_t kTransposedSlabValues = int64_t{1} << 22;
constexpr int64_t kLeastSlabRows = 128;

absl::Status DoesNotFit(const v1::MatrixPlan& plan) {
  return BadReply("the plan for " + Quote(plan.tensor().name()) + " does not fit the checkpoint");
}

}  // namespace

absl::Status MatrixInput::Read(int64_t offset, std::span<std::byte> out) const {
  const auto read_part = [this](int part, int64_t at, std::span<std::byte> bytes) {
    return places_[part].file->ReadAt(places_[part].offset + at, bytes);
  };
  if (parts_) return parts_->Read(offset, out, read_part);
  if (transposed_) return ReadColumns(*transposed_, offset, out);
  return read_part(0, offset, out);
}

absl::Status MatrixInput::ReadColumns(const Transposed& form, int64_t offset,
                                      std::span<std::byte> out) const {
  const int64_t full_run = slab_rows_ * form.value_bytes;
  while (!out.empty()) {
    const int64_t run_start = offset / (full_run * form.columns) * full_run;
    const int64_t run = std::min(full_run, form.column_bytes - run_start);
    const int64_t in_slab = offset - (run_start * form.columns);
    const int64_t count = std::min(run - (in_slab % run), std::ssize(out));
    const int64_t at = (in_slab / run * form.stride_bytes) + run_start + (in_slab % run);
    QUANTD_TRY(file().ReadAt(places_[0].offset + at, out.first(count)));
    out = out.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<const v1::GetLayoutResponse*> LayoutCache::Get(const v1::TensorSpec& tensor,
                                                              const v1::Scheme& scheme) {
  const std::string key = DescribeType(tensor) + scheme.preset();
  if (!layouts_.contains(key)) {
    QUANTD_ASSIGN(layouts_[key], client_.GetLayout(tensor, scheme));
  }
  return &layouts_[key];
}

MatrixFinder::MatrixFinder(const Checkpoint& checkpoint, LayoutCache& layouts) : layouts_(layouts) {
  for (const Shard& shard : checkpoint.shards) {
    for (const StoredTensor& tensor : shard.header.tensors)
      tensors_[tensor.spec.name()] = {&shard.file, &tensor};
  }
}

absl::StatusOr<MatrixInput> MatrixFinder::Find(const std::string& tensor, const v1::MatrixPlan& plan) const {
  if (plan.tensor().shape_size() != 2 || !DataBytes(plan.tensor())) return DoesNotFit(plan);
  if (!tensors_.contains(tensor)) return DoesNotFit(plan);
  return plan.form().has_quantized() ? FindParts(plan) : FindValues(tensors_.at(tensor), plan);
}

absl::StatusOr<MatrixInput> MatrixFinder::FindValues(const Held& held, const v1::MatrixPlan& plan) {
  const v1::TensorSpec& stored = held.tensor->spec;
  const int stacked = plan.has_stack_index() ? 1 : 0;
  if (stored.shape_size() != 2 + stacked || stored.dtype() != plan.tensor().dtype()) return DoesNotFit(plan);
  const bool transposed = plan.form().transposed();
  const int64_t stored_rows = stored.shape(stacked + (transposed ? 1 : 0));
  const int64_t columns = stored.shape(stacked + (transposed ? 0 : 1));
  const int64_t rows = plan.tensor().shape(0);
  if (columns == 0 || columns != plan.tensor().shape(1) || plan.first_row() < 0 ||
      plan.first_row() > stored_rows - rows || plan.stack_index() < 0 ||
      (plan.has_stack_index() && plan.stack_index() >= stored.shape(0))) {
    return DoesNotFit(plan);
  }

  const int64_t value_bytes = DataTypeBits(stored.dtype()) / 8;
  const int64_t first_value =
      (plan.stack_index() * stored_rows * columns) + (plan.first_row() * (transposed ? 1 : columns));
  MatrixInput input;
  input.places_ = {{held.file, held.tensor->offset + (first_value * value_bytes)}};
  input.bytes_ = rows * columns * value_bytes;
  if (transposed) {
    input.transposed_ =
        MatrixInput::Transposed{columns, rows * value_bytes, stored_rows * value_bytes, value_bytes};
    input.slab_rows_ = std::bit_floor<uint64_t>(std::max(kTransposedSlabValues / columns, kLeastSlabRows));
  }
  return input;
}

absl::StatusOr<MatrixInput> MatrixFinder::FindParts(const v1::MatrixPlan& plan) const {
  QUANTD_ASSIGN(const v1::GetLayoutResponse* layout, layouts_.Get(plan.tensor(), plan.form().quantized()));
  if (layout->parts_size() != plan.source_parts_size()) return DoesNotFit(plan);
  MatrixInput input;
  for (int part = 0; part < layout->parts_size(); ++part) {
    const auto found = tensors_.find(plan.source_parts(part));
    if (found == tensors_.end() || !SameType(found->second.tensor->spec, layout->parts(part).spec())) {
      return DoesNotFit(plan);
    }
    input.places_.push_back({found->second.file, found->second.tensor->offset});
  }
  QUANTD_ASSIGN(SlabbedParts parts, SlabbedParts::Create(plan.tensor(), *layout));
  input.bytes_ = parts.bytes();
  input.slab_rows_ = parts.slab_rows();
  input.parts_ = std::make_shared<const SlabbedParts>(std::move(parts));
  return input;
}

}  // namespace quantd::client
