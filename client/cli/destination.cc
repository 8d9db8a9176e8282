#include "client/cli/destination.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <set>
#include <system_error>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/json.h"
#include "client/cpp/status_macros.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxManifestBytes = int64_t{16} << 20;

// Compares inodes, so that no link or second mount hides the answer.
bool IsOrContains(const fs::path& outer, const fs::path& inner) {
  std::error_code ignored;
  for (fs::path path = fs::canonical(inner, ignored); !path.empty(); path = path.parent_path()) {
    if (fs::equivalent(outer, path, ignored)) return true;
    if (path == path.root_path()) break;
  }
  return false;
}

absl::Status CheckApart(const Checkpoint& input, const fs::path& out) {
  std::vector<fs::path> inputs = {input.path, input.index_path, input.config_path};
  for (const Shard& shard : input.shards) inputs.push_back(shard.file.path());
  for (const fs::path& path : inputs) {
    if (path.empty() || !IsOrContains(out, path)) continue;
    return FileError(out, absl::StrFormat("the output may not be, or contain, the input %s", path.string()));
  }
  return absl::OkStatus();
}

// Empty if the folder has no sound manifest.
std::set<std::string> ReadManifest(const fs::path& folder) {
  const absl::StatusOr<std::string> text = ReadJsonText(folder / kManifestName, kMaxManifestBytes);
  std::set<std::string> names = {kManifestName};
  const auto visit = [&](std::span<const std::string> path, const JsonValue& value) {
    if (path.size() == 2 && path[0] == "files") names.emplace(value.text);
    return absl::OkStatus();
  };
  if (!text.ok() || !VisitJson(*text, visit).ok()) names.clear();
  return names;
}

absl::Status CheckOnlyOurFiles(const fs::path& folder) {
  QUANTD_ASSIGN(const std::vector<std::string> names, ListFolder(folder));
  const std::set<std::string> ours = ReadManifest(folder);
  for (const std::string& name : names) {
    std::error_code ignored;
    if (ours.contains(name) && fs::is_regular_file(fs::symlink_status(folder / name, ignored))) continue;
    return FileError(folder,
                     absl::StrFormat("it holds %s, which quantctl did not write, so --overwrite will not "
                                     "replace it; choose another output",
                                     Quote(name)));
  }
  return absl::OkStatus();
}

}  // namespace

std::string ManifestText(const std::vector<std::string>& names) {
  const auto append = [](std::string* out, const std::string& name) { *out += JsonString(name); };
  return absl::StrFormat("{\"version\": 1, \"files\": [%s]}\n", absl::StrJoin(names, ", ", append));
}

absl::StatusOr<Destination> ChooseDestination(const Checkpoint& input, const fs::path& out, bool overwrite,
                                              bool prefer_folder) {
  Destination destination{
      .path = out.has_filename() ? out : out.parent_path(),
      .is_folder = (input.is_folder || prefer_folder) && !out.native().ends_with(".safetensors"),
      .overwrite = overwrite};
  QUANTD_TRY(CheckApart(input, out));
  const fs::path name = destination.path.filename();
  if (name.empty() || name == "." || name == "..")
    return FileError(out, "the output's path must end in a name");
  if (!destination.is_folder && !out.has_filename()) {
    return FileError(out, "a file gives a file, so the output must not end in a slash");
  }
  if (access((destination.parent() / "").c_str(), W_OK | X_OK) != 0) {
    return SystemError(out, "write in the folder " + destination.parent().string(), errno);
  }
  QUANTD_TRY(CheckReplaceable(destination).status());
  return destination;
}

absl::StatusOr<Destination> ChooseFileDestination(const Checkpoint& input, const fs::path& out,
                                                  bool overwrite) {
  QUANTD_TRY(CheckApart(input, out));
  return ChooseDestination(Checkpoint(), out, overwrite);
}

absl::StatusOr<bool> CheckReplaceable(const Destination& destination) {
  const fs::path& path = destination.path;
  struct stat existing = {};
  if (lstat(path.c_str(), &existing) != 0) {
    if (errno == ENOENT) return false;
    return SystemError(path, "examine it", errno);
  }
  if (S_ISLNK(existing.st_mode))
    return FileError(path, "it is a symbolic link; name its target, or remove it");
  if (destination.is_folder ? !S_ISDIR(existing.st_mode) : !S_ISREG(existing.st_mode)) {
    return FileError(path, absl::StrFormat("it exists and is not a %s, as the output is; choose another name",
                                           destination.is_folder ? "folder" : "regular file"));
  }
  if (!destination.overwrite) return FileError(path, "it already exists; pass --overwrite to replace it");
  if (destination.is_folder) {
    struct stat parent = {};
    if (stat(destination.parent().c_str(), &parent) == 0 && parent.st_dev != existing.st_dev) {
      return FileError(path, "it is a mount point, which cannot be replaced; name a new folder inside it");
    }
    QUANTD_TRY(CheckOnlyOurFiles(path));
  }
  return true;
}

}  // namespace quantd::client
