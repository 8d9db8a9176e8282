#include <array>
#include <vector>

#include "server/policy/export_settings.h"
#include "server/rpc/pieces.h"
#include "server/rpc/plan.h"
#include "server/rpc/plan_convert.h"

namespace quantd::rpc {
namespace {

static_assert(static_cast<int>(TableType::kInt2) == v1::TableType_MAX);

v1::TableType TypeToProto(std::optional<TableType> type) {
  return type ? static_cast<v1::TableType>(*type) : v1::TABLE_TYPE_UNSPECIFIED;
}

void DescribeTable(const TablePlan& plan, v1::TablePlan& proto) {
  proto.set_table(plan.table);
  proto.set_rows(plan.rows);
  proto.set_type(TypeToProto(plan.type));
  if (!plan.type) return;
  proto.mutable_scheme()->set_preset(plan.preset);
  *proto.mutable_weight() = ToProto("weight", DType::kU8, std::array{plan.rows, plan.weight_row_bytes});
  if (plan.scale_shift_row_bytes == 0) return;
  *proto.mutable_scale_shift() =
      ToProto("scale_shift", DType::kU8, std::array{plan.rows, plan.scale_shift_row_bytes});
}

void DescribeSettings(const ExportSettings& settings, v1::EmbeddingExportSettings& proto) {
  proto.set_table_type(TypeToProto(settings.table_type));
  proto.set_input_tile(settings.input_tile);
  proto.set_input_tile_embeddings(settings.input_tile_embeddings);
  proto.set_tensorrt(settings.tensorrt);
  proto.set_ahead_of_time(settings.ahead_of_time);
  proto.set_cuda_export(settings.cuda_export());
  proto.set_debug_tensorrt(settings.debug_tensorrt);
  proto.set_model_acc_json(settings.model_acc_json);
}

struct EmbeddingsMethod {
  using Request = v1::PlanEmbeddingsRequest;
  using Response = v1::PlanEmbeddingsResponse;
  using StreamRequest = v1::PlanEmbeddingsStreamRequest;
  using StreamResponse = v1::PlanEmbeddingsStreamResponse;
  static constexpr const char* kName = "PlanEmbeddings";

  static int64_t Entries(const Request& request) {
    return int64_t{request.tensors_size()} + request.table_dtypes_size() + request.rows_after_pruning_size() +
           request.state_dict_keys_size() + request.environment().variables_size();
  }

  static absl::Status Run(const Request& request, Reply<Response>& reply) {
    const auto& variables = request.environment().variables();
    QUANTD_ASSIGN_OR_RETURN(const ExportSettings settings,
                            ReadExportSettings({variables.begin(), variables.end()}));
    const EmbeddingOptions options{
        .table_dtypes = {request.table_dtypes().begin(), request.table_dtypes().end()},
        .rows_after_pruning = {request.rows_after_pruning().begin(), request.rows_after_pruning().end()},
        .has_default = request.has_environment(),
        .default_type = settings.table_type};
    QUANTD_ASSIGN_OR_RETURN(const std::vector<TensorSpec> tensors, FromProto(request.tensors()));
    QUANTD_ASSIGN_OR_RETURN(const std::vector<TablePlan> tables, PlanTables(tensors, options));
    const std::vector<std::string> keys(request.state_dict_keys().begin(), request.state_dict_keys().end());
    for (const std::string& key : keys) QUANTD_RETURN_IF_ERROR(CheckNameLength(key));
    QUANTD_ASSIGN_OR_RETURN(const CheckpointMapping mapping, MapUserTensors(keys));

    QUANTD_ASSIGN_OR_RETURN(Response * piece, reply.Room());
    if (request.has_model_acc_json()) {
      QUANTD_ASSIGN_OR_RETURN(const bool tensorrt, IsTensorRtModel(request.model_acc_json()));
      piece->set_model_is_tensorrt(tensorrt);
    }
    if (request.has_environment()) DescribeSettings(settings, *piece->mutable_settings());
    for (const TablePlan& table : tables) {
      QUANTD_ASSIGN_OR_RETURN(piece, reply.Room());
      v1::TablePlan& proto = *piece->add_tables();
      DescribeTable(table, proto);
      reply.Added(proto);
    }
    for (const std::string& line : mapping.lines) {
      QUANTD_ASSIGN_OR_RETURN(piece, reply.RoomFor(line.size()));
      piece->add_mapping_lines(line);
    }
    QUANTD_RETURN_IF_ERROR(AddFindings(settings.findings, reply));
    return AddFindings(mapping.findings, reply);
  }
};

}  // namespace

absl::Status PlanEmbeddings(const Call& /*call*/, const v1::PlanEmbeddingsRequest& request,
                            v1::PlanEmbeddingsResponse& response) {
  return ServeWhole(EmbeddingsMethod{}, request, response);
}

absl::Status PlanEmbeddingsStream(const Call& /*call*/, const FrameStream& stream) {
  return ServeInPieces(EmbeddingsMethod{}, stream);
}

}  // namespace quantd::rpc
