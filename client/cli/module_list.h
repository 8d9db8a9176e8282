// A model as a JSON list of {"name", "kind", "shape"}, which needs no weights.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "quantd/v1/layers.pb.h"

namespace quantd::client {

using Modules = google::protobuf::RepeatedPtrField<v1::Module>;

// Judges by the name, or else by the first bytes.
bool IsModuleList(const std::filesystem::path& path);

absl::StatusOr<Modules> ReadModuleList(const std::filesystem::path& path);

}  // namespace quantd::client
