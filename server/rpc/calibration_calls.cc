#include "server/rpc/calibration_calls.h"

#include <algorithm>
#include <span>

#include "server/rpc/calibration_convert.h"
#include "server/rpc/pieces.h"
#include "server/rpc/scheme_proto.h"

namespace quantd::rpc {
namespace {

using Measurements = google::protobuf::RepeatedPtrField<v1::Measurement>;

// The merged summary, which can have the bins of all, and the one that is being added.
absl::StatusOr<Reservation> ReserveForMerging(const Call& call, const Measurements& measurements) {
  constexpr int64_t kRangeBytes = 2 * sizeof(float) + sizeof(ValueSummary::Bins);
  int64_t bins = 0;
  int64_t largest = 0;
  for (const v1::Measurement& measurement : measurements) {
    int64_t bytes = kRangeBytes * measurement.range().low_size();
    for (const std::string& piece : measurement.square_sums()) bytes += std::ssize(piece);
    for (const v1::Histogram& histogram : measurement.histograms()) bins += histogram.bins_size();
    largest = std::max(largest, bytes);
  }
  return call.server.budget.Reserve(2 * largest + bins * int64_t{sizeof(Histogram::Bin)}, call.requester);
}

absl::StatusOr<ValueSummary> ReadAndMerge(const Measurements& measurements) {
  std::optional<ValueSummary> merged;
  for (int i = 0; i < measurements.size(); ++i) {
    absl::StatusOr<ValueSummary> next = FromProto(measurements[i]);
    const absl::Status status = next.ok() && merged ? merged->Merge(*next) : next.status();
    if (!status.ok()) return WithContext(absl::StrFormat("measurements[%d]", i), status);
    if (!merged) merged = *std::move(next);
  }
  if (!merged) return Error(Reason::kMissingField, "measurements is empty; give at least one");
  return *std::move(merged);
}

// `field` finds the list in a piece.
template <class Response, class Field>
absl::Status AddFloats(const std::vector<float>& values, Reply<Response>& reply, Field field) {
  return AddList(values, reply,
                 [&](Response& piece, auto some) { field(piece)->Add(some.begin(), some.end()); });
}

struct MergeMethod {
  using Request = v1::MergeMeasurementsRequest;
  using Response = v1::MergeMeasurementsResponse;
  using StreamRequest = v1::MergeMeasurementsStreamRequest;
  using StreamResponse = v1::MergeMeasurementsStreamResponse;
  static constexpr const char* kName = "MergeMeasurements";

  const Call& call;

  static int64_t Entries(const Request& request) { return request.measurements_size(); }

  absl::Status Run(const Request& request, Reply<Response>& reply) const {
    QUANTD_ASSIGN_OR_RETURN(const Reservation memory, ReserveForMerging(call, request.measurements()));
    QUANTD_ASSIGN_OR_RETURN(const ValueSummary merged, ReadAndMerge(request.measurements()));
    QUANTD_ASSIGN_OR_RETURN(Response* const first, reply.Room());
    v1::Measurement& head = *first->mutable_measurement();
    head.set_dtype(request.measurements(0).dtype());
    head.set_axis(request.measurements(0).axis());
    head.set_value_count(merged.value_count);
    if (merged.mantissa_bits) head.set_histogram_mantissa_bits(*merged.mantissa_bits);

    const auto range = [](Response& piece) { return piece.mutable_measurement()->mutable_range(); };
    QUANTD_RETURN_IF_ERROR(
        AddFloats(merged.low, reply, [&](Response& piece) { return range(piece)->mutable_low(); }));
    QUANTD_RETURN_IF_ERROR(
        AddFloats(merged.high, reply, [&](Response& piece) { return range(piece)->mutable_high(); }));
    for (int64_t i = 0; i < std::ssize(merged.histograms); ++i) {
      v1::Histogram histogram = ToProto(i, merged.histograms[i]);
      QUANTD_ASSIGN_OR_RETURN(Response* const piece, reply.RoomFor(histogram.ByteSizeLong()));
      *piece->mutable_measurement()->add_histograms() = std::move(histogram);
    }
    if (merged.squares.columns() == 0) return absl::OkStatus();
    QUANTD_RETURN_IF_ERROR(AddList(merged.squares.bytes(), reply, [](Response& piece, auto some) {
      piece.mutable_measurement()->add_square_sums(some.data(), some.size());
    }));
    return AddFloats(merged.squares.Means(merged.value_count / merged.squares.columns()), reply,
                     [](Response& piece) { return piece.mutable_measurement()->mutable_mean_squares(); });
  }
};

struct ScalesMethod {
  using Request = v1::ChooseScalesRequest;
  using Response = v1::ChooseScalesResponse;
  using StreamRequest = v1::ChooseScalesStreamRequest;
  using StreamResponse = v1::ChooseScalesStreamResponse;
  static constexpr const char* kName = "ChooseScales";

  const Call& call;

  static int64_t Entries(const Request& request) { return request.measurements_size(); }

  absl::Status Run(const Request& request, Reply<Response>& reply) const {
    QUANTD_ASSIGN_OR_RETURN(const Preset preset, ResolveScheme(request.scheme()));
    QUANTD_ASSIGN_OR_RETURN(const ScaleChoice choice, FromProto(request.choice()));
    const auto dtype = static_cast<DType>(request.dtype());
    const bool has_dtype = request.dtype() != v1::DATA_TYPE_UNSPECIFIED;
    if (has_dtype && (!v1::DataType_IsValid(request.dtype()) || !IsWorkingFloat(dtype))) {
      return Error(Reason::kUnsupportedDtype,
                   absl::StrFormat("dtype is %d; it must be F32, BF16 or F16, or unset", request.dtype()));
    }
    QUANTD_ASSIGN_OR_RETURN(const Reservation memory, ReserveForMerging(call, request.measurements()));
    QUANTD_ASSIGN_OR_RETURN(const ValueSummary merged, ReadAndMerge(request.measurements()));
    QUANTD_ASSIGN_OR_RETURN(const ChosenScales chosen,
                            quantd::ChooseScales(merged, preset.scheme, has_dtype ? dtype : merged.dtype,
                                                 choice, [this] { return call.cancelled(); }));
    QUANTD_RETURN_IF_ERROR(
        AddFloats(chosen.scales, reply, [](Response& piece) { return piece.mutable_scales(); }));
    QUANTD_RETURN_IF_ERROR(
        AddFloats(chosen.offsets, reply, [](Response& piece) { return piece.mutable_offsets(); }));
    QUANTD_RETURN_IF_ERROR(
        AddFloats(chosen.low, reply, [](Response& piece) { return piece.mutable_range()->mutable_low(); }));
    return AddFloats(chosen.high, reply,
                     [](Response& piece) { return piece.mutable_range()->mutable_high(); });
  }
};

}  // namespace

absl::Status MergeMeasurements(const Call& call, const v1::MergeMeasurementsRequest& request,
                               v1::MergeMeasurementsResponse& response) {
  return ServeWhole(MergeMethod{call}, request, response);
}

absl::Status MergeMeasurementsStream(const Call& call, const FrameStream& stream) {
  return ServeInPieces(MergeMethod{call}, stream);
}

absl::Status ChooseScales(const Call& call, const v1::ChooseScalesRequest& request,
                          v1::ChooseScalesResponse& response) {
  return ServeWhole(ScalesMethod{call}, request, response);
}

absl::Status ChooseScalesStream(const Call& call, const FrameStream& stream) {
  return ServeInPieces(ScalesMethod{call}, stream);
}

}  // namespace quantd::rpc
