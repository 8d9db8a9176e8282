// quantctl dequantize: check both ends, stage the output, fill it, publish it.
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/destination.h"
#include "client/cli/native_restore.h"
#include "client/cli/server_link.h"
#include "client/cli/transfer.h"
#include "client/cpp/status_macros.h"

namespace quantd::client {

absl::Status RunDequantize(const Arguments& arguments) {
  QUANTD_ASSIGN(const Checkpoint checkpoint, OpenCheckpoint(arguments.input));
  QUANTD_TRY(CheckNative(checkpoint));
  QUANTD_ASSIGN(const Destination destination,
                ChooseDestination(checkpoint, arguments.output, arguments.overwrite));
  SideFiles side_files;
  if (destination.is_folder) {
    QUANTD_ASSIGN(side_files, OpenSideFiles(checkpoint));
  }

  return WithServer(arguments.server, [&](const Client& client) -> absl::Status {
    StagedOutput output(destination);
    QUANTD_ASSIGN(Tasks tasks, StageRestoredFiles(checkpoint, client, destination.is_folder, output));
    const std::string counts =
        absl::StrFormat("Tensors: %d dequantized; %d copied", tasks.dequantize.size(), tasks.copy.size());
    QUANTD_TRY(StageSideFiles(side_files, output, tasks));
    QUANTD_TRY(RunTasks(tasks, client).status());
    for (const Shard& shard : checkpoint.shards) QUANTD_TRY(shard.file.CheckUnchanged());
    QUANTD_TRY(output.Publish());
    PrintLine(counts);
    PrintLine("Wrote:   " + destination.path.string());
    return absl::OkStatus();
  });
}

}  // namespace quantd::client
