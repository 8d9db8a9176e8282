#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "server/rpc/operation.h"
#include "server/rpc/scheme_proto.h"

namespace quantd::rpc {
namespace {

Part ValuesPart(const InputMatrix& input) {
  return {.name = "values",
          .dtype = input.dtype(),
          .shape = {input.rows(), input.columns()},
          .record_bytes = input.ValueBytes(1),
          .plane_bytes = input.ValueBytes(input.rows())};
}

// Its result is its input's values, so decoding the input is all the work.
class DequantizeOperation final : public Operation {
 public:
  DequantizeOperation(const InputMatrix& input, std::string preset)
      : Operation(input, std::move(preset), {ValuesPart(input)}) {}

  SlabBytes BytesFor(int64_t rows) const override {
    return {.wire = input().WireBytes(rows), .output = input().ValueBytes(rows)};
  }

  absl::StatusOr<std::optional<AnyJob>> Prepare(Slab& slab, Scheduler& scheduler) const override {
    QUANTD_RETURN_IF_ERROR(
        input()
            .Values(slab.rows, slab.wire, slab.output->bytes().data(), {slab.first_row}, scheduler)
            .status());
    slab.ReleaseInput();
    return std::nullopt;
  }

  absl::Status Deliver(Slab& slab, ResultSink& sink) override {
    sink.Add(PartRuns{0, input().ValueBytes(slab.first_row), input().ValueBytes(slab.rows),
                      slab.output->bytes().data(), slab.output});
    return absl::OkStatus();
  }

  absl::Status Close(ResultSink& /*sink*/) override { return absl::OkStatus(); }
};

absl::StatusOr<DType> OutputDType(v1::DataType asked, const Recipe& recipe) {
  if (asked == v1::DATA_TYPE_UNSPECIFIED) return DequantizedDType(recipe);
  if (v1::DataType_IsValid(asked) && IsWorkingFloat(static_cast<DType>(asked)))
    return static_cast<DType>(asked);
  return Error(
      Reason::kUnsupportedDtype,
      absl::StrFormat("output_dtype is %d; it must be DATA_TYPE_F32, DATA_TYPE_BF16, DATA_TYPE_F16 or unset",
                      asked));
}

}  // namespace

AcceptedOperation Accept(const v1::DequantizeHeader& header) {
  const absl::StatusOr<AppliedScheme> scheme = ApplyScheme(header.scheme(), header.tensor());
  if (!scheme.ok()) return scheme.status();
  const absl::StatusOr<DType> dtype = OutputDType(header.output_dtype(), scheme->layout.recipe());
  if (!dtype.ok()) return dtype.status();
  const absl::StatusOr<InputMatrix> input =
      InputMatrix::FromParts(scheme->layout, header.slab_rows(), *dtype);
  if (!input.ok()) return input.status();
  return std::make_unique<DequantizeOperation>(*input, scheme->preset);
}

}  // namespace quantd::rpc
