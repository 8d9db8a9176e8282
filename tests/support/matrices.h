// Tensors in memory: making inputs, and running them through a backend.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <ostream>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace quantd::test {

struct HostTensor {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  bool operator==(const HostTensor&) const = default;
};

// By name: a result's parts, or a file's tensors.
using TensorMap = std::map<std::string, HostTensor>;

inline constexpr std::array kInputDTypes = {DType::kF32, DType::kBF16, DType::kF16};

// The values, rounded to `dtype`, in rows of `columns`.
HostTensor MakeMatrix(DType dtype, int64_t columns, std::span<const float> values);

// Normally distributed, like trained weights.
HostTensor NormalMatrix(DType dtype, int64_t rows, int64_t columns, std::mt19937_64& random);

// Finite rows of many kinds: any magnitude, outliers, constants, signed zeros, ties, narrow ranges. With
// `any_magnitude` they span the whole dtype, so some schemes will refuse them.
HostTensor AwkwardMatrix(DType dtype, int64_t rows, int64_t columns, bool any_magnitude,
                         std::mt19937_64& random);

void SetValue(HostTensor& matrix, int64_t row, int64_t column, float value);

// A job with its own output buffers, each exactly as large as its part and filled with junk.
class OwnedJob {
 public:
  // `input` must outlive the job.
  OwnedJob(const Layout& layout, const HostTensor& input);
  OwnedJob(const OwnedJob&) = delete;
  OwnedJob& operator=(const OwnedJob&) = delete;

  QuantizeJob* job() { return &job_; }

  // For a scheme that takes scales. Without this call they are made up from the input's size alone.
  void GiveScales(std::vector<float> scales, std::vector<float> offsets);
  // For a scheme that needs a range. Without this call it is the input's own.
  void GiveRange(std::vector<float> low, std::vector<float> high);

  // After a backend has run it: the parts, or the refusal.
  absl::StatusOr<TensorMap> Result() const;

 private:
  QuantizeJob job_;
  TensorMap parts_;
  std::vector<float> given_low_or_offsets_;
  std::vector<float> given_high_or_scales_;
};

absl::StatusOr<TensorMap> QuantizeOn(Backend& backend, std::string_view preset, const HostTensor& input);

// `layout` is that of the original matrix. The result's one tensor is named "dequantized".
absl::StatusOr<TensorMap> DequantizeOn(Backend& backend, const Layout& layout, const TensorMap& parts,
                                       DType output);

Layout LayoutOf(std::string_view preset, const HostTensor& input);
std::vector<float> ToFloats(const HostTensor& tensor);

// Empty if the two agree: the same refusal, or the same parts bit for bit. Otherwise the first difference.
std::string Difference(const absl::StatusOr<TensorMap>& actual, const absl::StatusOr<TensorMap>& expected);

}  // namespace quantd::test
