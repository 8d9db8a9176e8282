#include "tests/support/matrices.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "kernels/format/presets.h"
#include "kernels/format/rounding.h"

namespace quantd::test {
namespace {

HostTensor ZeroMatrix(DType dtype, int64_t rows, int64_t columns) {
  return {dtype, {rows, columns}, std::vector<std::byte>(rows * columns * WorkingFloatBytes(dtype))};
}

constexpr int kRowKinds = 9;

// A value around 1 in magnitude, for a row of the given kind.
float AwkwardValue(int kind, std::mt19937_64& random) {
  const float normal = std::normal_distribution<float>()(random);
  switch (kind) {
    case 0:
      return std::copysign(0.0F, normal);
    case 1:
      return 0.7F;
    case 2:
      return random() % 4 == 0 ? std::copysign(0.0F, normal) : std::abs(normal);
    case 3:
      return -std::abs(normal);
    case 4:
      return random() % 97 == 0 ? normal : normal / 4096;
    case 5:
      return std::clamp(std::round(normal * 64), -127.5F, 127.5F) / 128;
    case 6:
      return 1 + normal / 300;
    case 7:
      return std::ldexp(normal, -static_cast<int>(random() % 24));
    default:
      return normal;
  }
}

std::string TensorDifference(const HostTensor& actual, const HostTensor& expected) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape ||
      actual.bytes.size() != expected.bytes.size()) {
    return absl::StrFormat("is %s %s in %d bytes, not %s %s in %d", DTypeName(actual.dtype),
                           FormatShape(actual.shape), actual.bytes.size(), DTypeName(expected.dtype),
                           FormatShape(expected.shape), expected.bytes.size());
  }
  const auto [got, wanted] = std::ranges::mismatch(actual.bytes, expected.bytes);
  if (got == actual.bytes.end()) return "";
  return absl::StrFormat("%s has 0x%02x at byte %d, not 0x%02x", FormatShape(actual.shape),
                         static_cast<int>(*got), got - actual.bytes.begin(), static_cast<int>(*wanted));
}

}  // namespace

void SetValue(HostTensor& matrix, int64_t row, int64_t column, float value) {
  uint32_t stored = ToStorage(matrix.dtype, RoundTo(matrix.dtype, value));
  if (std::isnan(value) && matrix.dtype == DType::kF16) stored = 0x7E00;
  const int64_t bytes = WorkingFloatBytes(matrix.dtype);
  std::memcpy(&matrix.bytes[(row * matrix.shape[1] + column) * bytes], &stored, bytes);
}

HostTensor MakeMatrix(DType dtype, int64_t columns, std::span<const float> values) {
  HostTensor matrix = ZeroMatrix(dtype, std::ssize(values) / columns, columns);
  for (int64_t i = 0; i < std::ssize(values); ++i) SetValue(matrix, i / columns, i % columns, values[i]);
  return matrix;
}

HostTensor NormalMatrix(DType dtype, int64_t rows, int64_t columns, std::mt19937_64& random) {
  HostTensor matrix = ZeroMatrix(dtype, rows, columns);
  std::normal_distribution<float> normal(0, 0.02F);
  for (int64_t i = 0; i < rows * columns; ++i) SetValue(matrix, i / columns, i % columns, normal(random));
  return matrix;
}

HostTensor AwkwardMatrix(DType dtype, int64_t rows, int64_t columns, bool any_magnitude,
                         std::mt19937_64& random) {
  const bool half = dtype == DType::kF16;
  const float largest = half ? 65504.0F : 0x1.FEp127F;
  std::uniform_int_distribution<int> exponents(half ? -26 : -140, any_magnitude ? (half ? 15 : 127) : 11);
  std::uniform_int_distribution<int> usual_exponents(-14, 8);
  HostTensor matrix = ZeroMatrix(dtype, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    const auto kind = static_cast<int>(random() % kRowKinds);
    const int exponent = random() % 2 == 0 ? exponents(random) : usual_exponents(random);
    for (int64_t column = 0; column < columns; ++column) {
      const float value = std::ldexp(AwkwardValue(kind, random), exponent);
      SetValue(matrix, row, column, std::clamp(value, -largest, largest));
    }
  }
  return matrix;
}

OwnedJob::OwnedJob(const Layout& layout, const HostTensor& input) : job_{layout, input.bytes.data()} {
  for (size_t i = 0; i < layout.parts().size(); ++i) {
    const Part& part = layout.parts()[i];
    HostTensor& tensor = parts_[std::string(part.name)];
    tensor = {part.dtype, part.shape, std::vector<std::byte>(part.bytes(), std::byte{0xA5})};
    job_.parts[i] = tensor.bytes.data();
  }
  if (layout.recipe().rule == Rule::kGiven) {
    std::vector<float> scales;
    std::vector<float> offsets;
    for (int64_t i = 0; i < layout.blocks(); ++i) {
      scales.push_back(
          std::ldexp(1.0F + static_cast<float>(i % 7) / 5, -static_cast<int>((i + layout.rows()) % 14)));
      offsets.push_back(static_cast<float>(i % 19) / 2 - 4);
    }
    GiveScales(std::move(scales), std::move(offsets));
  } else if (layout.NeedsRange()) {
    const size_t count = MeasureJob::ForRangeOf(layout, nullptr).ranges();
    std::vector<float> low(count, INFINITY);
    std::vector<float> high(count, -INFINITY);
    size_t i = 0;
    for (const float value : ToFloats(input)) {
      low[i % count] = std::min(low[i % count], std::isfinite(value) ? value : 0, IsBelow);
      high[i % count] = std::max(high[i % count], std::isfinite(value) ? value : 0, IsBelow);
      ++i;
    }
    GiveRange(std::move(low), std::move(high));
  }
}

void OwnedJob::GiveScales(std::vector<float> scales, std::vector<float> offsets) {
  given_high_or_scales_ = std::move(scales);
  given_low_or_offsets_ = std::move(offsets);
  const bool has_offsets = job_.layout.recipe().zero == Zero::kOffset;
  job_.given = {.scales = given_high_or_scales_.data(),
                .offsets = has_offsets ? given_low_or_offsets_.data() : nullptr};
}

void OwnedJob::GiveRange(std::vector<float> low, std::vector<float> high) {
  given_low_or_offsets_ = std::move(low);
  given_high_or_scales_ = std::move(high);
  job_.given = {.low = given_low_or_offsets_.data(), .high = given_high_or_scales_.data()};
}

absl::StatusOr<TensorMap> OwnedJob::Result() const {
  QUANTD_RETURN_IF_ERROR(ExplainFaults(job_.faults, job_.layout, job_.input, {}));
  return parts_;
}

absl::StatusOr<TensorMap> QuantizeOn(Backend& backend, std::string_view preset, const HostTensor& input) {
  const absl::StatusOr<Preset> found = FindPreset(preset);
  if (!found.ok()) return found.status();
  const absl::StatusOr<Layout> layout = Layout::Create(found->scheme, input.dtype, input.shape);
  if (!layout.ok()) return layout.status();
  OwnedJob job(*layout, input);
  if (layout->NeedsRange()) job.job()->given = {};
  QUANTD_RETURN_IF_ERROR(MeasureAndQuantize(backend, *job.job()));
  return job.Result();
}

absl::StatusOr<TensorMap> DequantizeOn(Backend& backend, const Layout& layout, const TensorMap& parts,
                                       DType output) {
  HostTensor result = ZeroMatrix(output, layout.rows(), layout.columns());
  std::ranges::fill(result.bytes, std::byte{0xA5});
  DequantizeJob job{.layout = layout, .output_dtype = output, .output = result.bytes.data()};
  for (size_t i = 0; i < layout.parts().size(); ++i)
    job.parts[i] = parts.at(std::string(layout.parts()[i].name)).bytes.data();
  QUANTD_RETURN_IF_ERROR(backend.Dequantize(std::array{&job}));
  if (job.unsound) return ExplainUnsoundParts(layout, job.parts, {});
  return TensorMap{{"dequantized", std::move(result)}};
}

Layout LayoutOf(std::string_view preset, const HostTensor& input) {
  return Layout::Create(FindPreset(preset).value().scheme, input.dtype, input.shape).value();
}

std::vector<float> ToFloats(const HostTensor& tensor) {
  std::vector<float> values(tensor.bytes.size() / WorkingFloatBytes(tensor.dtype));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = LoadFloat(tensor.dtype, tensor.bytes.data(), i);
  return values;
}

std::string Difference(const absl::StatusOr<TensorMap>& actual, const absl::StatusOr<TensorMap>& expected) {
  if (actual.status() != expected.status()) {
    return absl::StrFormat("the status is %s, not %s", actual.status().ToString(),
                           expected.status().ToString());
  }
  if (!actual.ok()) return "";
  if (actual->size() != expected->size()) {
    return absl::StrFormat("there are %d tensors, not %d", actual->size(), expected->size());
  }
  for (const auto& [name, tensor] : *expected) {
    const auto found = actual->find(name);
    const std::string difference =
        found == actual->end() ? "is missing" : TensorDifference(found->second, tensor);
    if (!difference.empty()) return absl::StrFormat("%s %s", name, difference);
  }
  return "";
}

}  // namespace quantd::test
