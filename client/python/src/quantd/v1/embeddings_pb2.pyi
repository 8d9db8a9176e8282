from quantd.v1 import layers_pb2 as _layers_pb2
from quantd.v1 import scheme_pb2 as _scheme_pb2
from quantd.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
TABLE_TYPE_FP16: TableType
TABLE_TYPE_FP32: TableType
TABLE_TYPE_INT2: TableType
TABLE_TYPE_INT4: TableType
TABLE_TYPE_INT8: TableType
TABLE_TYPE_UNSPECIFIED: TableType

class EmbeddingExportEnvironment(_message.Message):
    __slots__ = ["variables"]
    class VariablesEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    variables: _containers.ScalarMap[str, str]
    def __init__(self, variables: _Optional[_Mapping[str, str]] = ...) -> None: ...

class EmbeddingExportSettings(_message.Message):
    __slots__ = ["ahead_of_time", "cuda_export", "debug_tensorrt", "input_tile", "input_tile_embeddings", "model_acc_json", "table_type", "tensorrt"]
    AHEAD_OF_TIME_FIELD_NUMBER: _ClassVar[int]
    CUDA_EXPORT_FIELD_NUMBER: _ClassVar[int]
    DEBUG_TENSORRT_FIELD_NUMBER: _ClassVar[int]
    INPUT_TILE_EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TILE_FIELD_NUMBER: _ClassVar[int]
    MODEL_ACC_JSON_FIELD_NUMBER: _ClassVar[int]
    TABLE_TYPE_FIELD_NUMBER: _ClassVar[int]
    TENSORRT_FIELD_NUMBER: _ClassVar[int]
    ahead_of_time: bool
    cuda_export: bool
    debug_tensorrt: bool
    input_tile: bool
    input_tile_embeddings: bool
    model_acc_json: str
    table_type: TableType
    tensorrt: bool
    def __init__(self, table_type: _Optional[_Union[TableType, str]] = ..., input_tile: bool = ..., input_tile_embeddings: bool = ..., tensorrt: bool = ..., ahead_of_time: bool = ..., cuda_export: bool = ..., debug_tensorrt: bool = ..., model_acc_json: _Optional[str] = ...) -> None: ...

class PlanEmbeddingsRequest(_message.Message):
    __slots__ = ["environment", "model_acc_json", "rows_after_pruning", "state_dict_keys", "table_dtypes", "tensors"]
    class RowsAfterPruningEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class TableDtypesEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    MODEL_ACC_JSON_FIELD_NUMBER: _ClassVar[int]
    ROWS_AFTER_PRUNING_FIELD_NUMBER: _ClassVar[int]
    STATE_DICT_KEYS_FIELD_NUMBER: _ClassVar[int]
    TABLE_DTYPES_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    environment: EmbeddingExportEnvironment
    model_acc_json: bytes
    rows_after_pruning: _containers.ScalarMap[str, int]
    state_dict_keys: _containers.RepeatedScalarFieldContainer[str]
    table_dtypes: _containers.ScalarMap[str, str]
    tensors: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorSpec]
    def __init__(self, tensors: _Optional[_Iterable[_Union[_tensor_pb2.TensorSpec, _Mapping]]] = ..., table_dtypes: _Optional[_Mapping[str, str]] = ..., rows_after_pruning: _Optional[_Mapping[str, int]] = ..., environment: _Optional[_Union[EmbeddingExportEnvironment, _Mapping]] = ..., state_dict_keys: _Optional[_Iterable[str]] = ..., model_acc_json: _Optional[bytes] = ...) -> None: ...

class PlanEmbeddingsResponse(_message.Message):
    __slots__ = ["findings", "mapping_lines", "model_is_tensorrt", "settings", "tables"]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    MAPPING_LINES_FIELD_NUMBER: _ClassVar[int]
    MODEL_IS_TENSORRT_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[_layers_pb2.Finding]
    mapping_lines: _containers.RepeatedScalarFieldContainer[str]
    model_is_tensorrt: bool
    settings: EmbeddingExportSettings
    tables: _containers.RepeatedCompositeFieldContainer[TablePlan]
    def __init__(self, tables: _Optional[_Iterable[_Union[TablePlan, _Mapping]]] = ..., settings: _Optional[_Union[EmbeddingExportSettings, _Mapping]] = ..., mapping_lines: _Optional[_Iterable[str]] = ..., model_is_tensorrt: bool = ..., findings: _Optional[_Iterable[_Union[_layers_pb2.Finding, _Mapping]]] = ...) -> None: ...

class PlanEmbeddingsStreamRequest(_message.Message):
    __slots__ = ["piece"]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    piece: PlanEmbeddingsRequest
    def __init__(self, piece: _Optional[_Union[PlanEmbeddingsRequest, _Mapping]] = ...) -> None: ...

class PlanEmbeddingsStreamResponse(_message.Message):
    __slots__ = ["piece"]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    piece: PlanEmbeddingsResponse
    def __init__(self, piece: _Optional[_Union[PlanEmbeddingsResponse, _Mapping]] = ...) -> None: ...

class TablePlan(_message.Message):
    __slots__ = ["rows", "scale_shift", "scheme", "table", "type", "weight"]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SCALE_SHIFT_FIELD_NUMBER: _ClassVar[int]
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    rows: int
    scale_shift: _tensor_pb2.TensorSpec
    scheme: _scheme_pb2.Scheme
    table: str
    type: TableType
    weight: _tensor_pb2.TensorSpec
    def __init__(self, table: _Optional[str] = ..., rows: _Optional[int] = ..., type: _Optional[_Union[TableType, str]] = ..., scheme: _Optional[_Union[_scheme_pb2.Scheme, _Mapping]] = ..., weight: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., scale_shift: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ...) -> None: ...

class TableType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
