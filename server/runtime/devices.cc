#include "server/runtime/devices.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"
#include "kernels/format/presets.h"
#include "kernels/format/rounding.h"
#include "server/runtime/log.h"

namespace quantd {
namespace {

// All the parts, one after another, and then their dequantized values; empty if the backend refused the
// values.
absl::StatusOr<std::vector<std::byte>> RoundTrip(Backend& backend, const Layout& layout,
                                                 const std::byte* input) {
  std::vector<std::byte> output(layout.output_bytes() + layout.input_bytes());
  QuantizeJob job{layout, input};
  job.PlacePartsAt(output.data());
  const std::vector<float> scales(layout.blocks(), 0.013F);
  if (layout.recipe().rule == Rule::kGiven) job.given = {.scales = scales.data(), .offsets = scales.data()};
  QUANTD_RETURN_IF_ERROR(MeasureAndQuantize(backend, job));
  DequantizeJob back{layout, ConsecutiveParts<const std::byte>(layout, output.data()), layout.recipe().input,
                     &output[layout.output_bytes()]};
  QUANTD_RETURN_IF_ERROR(backend.Dequantize(std::array{&back}));
  if (job.faults.any() || back.unsound) output.clear();
  return output;
}

absl::Status AddGpu(int ordinal, Devices& devices) {
  absl::StatusOr<std::unique_ptr<Backend>> gpu = CreateCudaBackend({.ordinal = ordinal});
  if (!gpu.ok()) return gpu.status();
  QUANTD_RETURN_IF_ERROR(CheckAgainstReference(**gpu));
  devices.backends.push_back(*std::move(gpu));
  return absl::OkStatus();
}

absl::Status AddCpu(const CpuOptions& options, Devices& devices) {
  absl::StatusOr<std::unique_ptr<Backend>> cpu = CreateCpuBackend(options);
  if (!cpu.ok()) return cpu.status();
  devices.backends.push_back(*std::move(cpu));
  return absl::OkStatus();
}

absl::StatusOr<Devices> OpenAutomatically(const CpuOptions& cpu) {
  Devices devices;
  const absl::StatusOr<int> count = CountCudaDevices();
  std::string problem(count.status().message());
  for (int ordinal = 0; ordinal < count.value_or(0); ++ordinal) {
    if (const absl::Status status = AddGpu(ordinal, devices); !status.ok()) {
      problem = std::string(status.message());
      Log(LogLevel::kWarn, "passing over a GPU: " + problem);
    }
  }
  if (!devices.backends.empty()) {
    devices.choice =
        absl::StrFormat("--devices auto found %d usable of %d GPUs", devices.backends.size(), *count);
    return devices;
  }
  devices.choice = "--devices auto chose the CPU, as no GPU is usable: " + problem;
  QUANTD_RETURN_IF_ERROR(AddCpu(cpu, devices));
  return devices;
}

}  // namespace

absl::StatusOr<DeviceSelection> DeviceSelection::Parse(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(AbslView(text)));
  if (lower == "auto") return DeviceSelection{.automatic = true};
  DeviceSelection selection;
  for (absl::string_view item : absl::StrSplit(lower, ',')) {
    item = absl::StripAsciiWhitespace(item);
    int ordinal = 0;
    if (item == "cpu") {
      selection.cpu = true;
    } else if (item == "cuda") {
      selection.every_gpu = true;
    } else if (absl::ConsumePrefix(&item, "cuda:") && absl::SimpleAtoi(item, &ordinal) && ordinal >= 0) {
      selection.gpus.insert(ordinal);
    } else {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s is neither auto nor a list of cpu, cuda and cuda:N", Quote(text)));
    }
  }
  return selection;
}

absl::StatusOr<Devices> OpenDevices(const DeviceSelection& selection, const CpuOptions& cpu) {
  if (selection.automatic) return OpenAutomatically(cpu);

  std::set<int> gpus = selection.gpus;
  if (selection.every_gpu) {
    const absl::StatusOr<int> count = CountCudaDevices();
    if (!count.ok()) return count.status();
    for (int ordinal = 0; ordinal < *count; ++ordinal) gpus.insert(ordinal);
  }
  Devices devices{.choice = "--devices names them"};
  for (const int ordinal : gpus) QUANTD_RETURN_IF_ERROR(AddGpu(ordinal, devices));
  if (selection.cpu) QUANTD_RETURN_IF_ERROR(AddCpu(cpu, devices));
  return devices;
}

absl::Status CheckAgainstReference(Backend& backend) {
  constexpr std::array<int64_t, 2> kShape = {3, 512};
  std::vector<uint16_t> values(kShape[0] * kShape[1]);
  for (size_t i = 0; i < values.size(); ++i) {
    const float value = std::ldexp(std::sin(static_cast<float>(i)), -static_cast<int>(i % 11));
    values[i] = ToStorage(DType::kBF16, RoundToBF16(value));
  }
  const std::byte* input = std::as_bytes(std::span(values)).data();

  const std::unique_ptr<Backend> reference = CreateReferenceBackend();
  for (const Preset& preset : AllPresets()) {
    const Layout layout = Layout::Create(preset.scheme, DType::kBF16, kShape).value();
    const absl::StatusOr<std::vector<std::byte>> actual = RoundTrip(backend, layout, input);
    if (!actual.ok()) return actual.status();
    if (actual != RoundTrip(*reference, layout, input)) {
      return Error(Reason::kDeviceFailed, absl::StrFormat("%s gives other bytes than the reference for %s",
                                                          backend.info().id, preset.name));
    }
  }
  return absl::OkStatus();
}

}  // namespace quantd
