#include "server/rpc/describe.h"

#include <array>

#include "kernels/format/layout.h"
#include "kernels/format/presets.h"

namespace quantd::rpc {

v1::ListSchemesResponse ListSchemes() {
  constexpr int64_t kSide = 4096;
  v1::ListSchemesResponse response;
  for (const Preset& preset : AllPresets()) {
    const Layout example = Layout::Create(preset.scheme, DType::kBF16, std::array{kSide, kSide}).value();
    v1::SchemeInfo& info = *response.add_schemes();
    info.set_name(std::string(preset.name));
    info.set_description(std::string(preset.description));
    info.set_matches(std::string(preset.matches));
    info.set_element_bits(TraitsOf(preset.scheme.element).bits);
    info.set_block_rows(preset.scheme.block.rows);
    info.set_block_columns(preset.scheme.block.columns);
    info.set_column_multiple(ColumnMultiple(preset.scheme));
    for (const Part& part : example.parts()) info.add_parts(std::string(part.name));
    info.set_bits_per_weight(8 * static_cast<double>(example.output_bytes()) / (kSide * kSide));
  }
  return response;
}

v1::GetServerInfoResponse GetServerInfo(const Resources& server) {
  v1::GetServerInfoResponse response;
  response.set_version(QUANTD_VERSION);
  response.add_backends("cpu");
  if (BuiltWithCuda()) response.add_backends("cuda");
  for (size_t i = 0; i < server.scheduler.device_count(); ++i) {
    const DeviceInfo& info = server.scheduler.device(i);
    v1::Device& device = *response.add_devices();
    device.set_id(info.id);
    device.set_kind(info.kind == DeviceKind::kCuda ? v1::DEVICE_KIND_CUDA : v1::DEVICE_KIND_CPU);
    device.set_description(info.description);
    device.set_memory_bytes(info.memory_bytes);
  }
  response.set_device_choice(server.device_choice);
  response.set_memory_budget_bytes(server.budget.capacity_bytes());
  response.set_memory_reserved_bytes(server.budget.reserved_bytes());
  return response;
}

}  // namespace quantd::rpc
