from quantd.v1 import layers_pb2 as _layers_pb2
from quantd.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
LATENT_PHASE_DECODE: LatentPhase
LATENT_PHASE_PREFILL: LatentPhase
LATENT_PHASE_UNSPECIFIED: LatentPhase

class AttentionHeader(_message.Message):
    __slots__ = ["causal", "key", "latent", "measure_missing_scales", "name", "output_dtype", "query", "scales", "sequences", "softmax_scale", "top_k", "type", "value"]
    class ScalesEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: AttentionScale
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[AttentionScale, _Mapping]] = ...) -> None: ...
    CAUSAL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LATENT_FIELD_NUMBER: _ClassVar[int]
    MEASURE_MISSING_SCALES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_DTYPE_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    SEQUENCES_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_SCALE_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    causal: bool
    key: _tensor_pb2.TensorSpec
    latent: LatentKeys
    measure_missing_scales: bool
    name: str
    output_dtype: _tensor_pb2.DataType
    query: _tensor_pb2.TensorSpec
    scales: _containers.MessageMap[str, AttentionScale]
    sequences: _containers.RepeatedCompositeFieldContainer[AttentionSequence]
    softmax_scale: float
    top_k: _tensor_pb2.TensorSpec
    type: _layers_pb2.AttentionType
    value: _tensor_pb2.TensorSpec
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[_layers_pb2.AttentionType, str]] = ..., scales: _Optional[_Mapping[str, AttentionScale]] = ..., query: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., key: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., value: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., latent: _Optional[_Union[LatentKeys, _Mapping]] = ..., sequences: _Optional[_Iterable[_Union[AttentionSequence, _Mapping]]] = ..., causal: bool = ..., softmax_scale: _Optional[float] = ..., top_k: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., output_dtype: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., measure_missing_scales: bool = ...) -> None: ...

class AttentionRequest(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: AttentionHeader
    def __init__(self, header: _Optional[_Union[AttentionHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class AttentionResponse(_message.Message):
    __slots__ = ["crc32", "output", "summary"]
    CRC32_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    crc32: int
    output: _tensor_pb2.Tensor
    summary: AttentionSummary
    def __init__(self, output: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., crc32: _Optional[int] = ..., summary: _Optional[_Union[AttentionSummary, _Mapping]] = ...) -> None: ...

class AttentionScale(_message.Message):
    __slots__ = ["offsets", "scales"]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    offsets: _containers.RepeatedScalarFieldContainer[float]
    scales: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, scales: _Optional[_Iterable[float]] = ..., offsets: _Optional[_Iterable[float]] = ...) -> None: ...

class AttentionSequence(_message.Message):
    __slots__ = ["key_tokens", "query_tokens"]
    KEY_TOKENS_FIELD_NUMBER: _ClassVar[int]
    QUERY_TOKENS_FIELD_NUMBER: _ClassVar[int]
    key_tokens: int
    query_tokens: int
    def __init__(self, query_tokens: _Optional[int] = ..., key_tokens: _Optional[int] = ...) -> None: ...

class AttentionStreamRequest(_message.Message):
    __slots__ = ["data", "end", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    end: _tensor_pb2.TensorEnd
    header: AttentionHeader
    def __init__(self, header: _Optional[_Union[AttentionHeader, _Mapping]] = ..., data: _Optional[bytes] = ..., end: _Optional[_Union[_tensor_pb2.TensorEnd, _Mapping]] = ...) -> None: ...

class AttentionStreamResponse(_message.Message):
    __slots__ = ["chunk", "header", "summary", "trailer"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    TRAILER_FIELD_NUMBER: _ClassVar[int]
    chunk: _tensor_pb2.ResultChunk
    header: _tensor_pb2.ResultHeader
    summary: AttentionSummary
    trailer: _tensor_pb2.ResultTrailer
    def __init__(self, header: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., chunk: _Optional[_Union[_tensor_pb2.ResultChunk, _Mapping]] = ..., trailer: _Optional[_Union[_tensor_pb2.ResultTrailer, _Mapping]] = ..., summary: _Optional[_Union[AttentionSummary, _Mapping]] = ...) -> None: ...

class AttentionSummary(_message.Message):
    __slots__ = ["flushed_rows", "operands", "rows_without_keys", "warnings"]
    class OperandsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: OperandSummary
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[OperandSummary, _Mapping]] = ...) -> None: ...
    FLUSHED_ROWS_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    ROWS_WITHOUT_KEYS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    flushed_rows: int
    operands: _containers.MessageMap[str, OperandSummary]
    rows_without_keys: int
    warnings: _containers.RepeatedCompositeFieldContainer[_layers_pb2.Finding]
    def __init__(self, warnings: _Optional[_Iterable[_Union[_layers_pb2.Finding, _Mapping]]] = ..., flushed_rows: _Optional[int] = ..., rows_without_keys: _Optional[int] = ..., operands: _Optional[_Mapping[str, OperandSummary]] = ...) -> None: ...

class LatentKeys(_message.Message):
    __slots__ = ["latent", "phase", "rotary_key", "weights_id"]
    LATENT_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    ROTARY_KEY_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_ID_FIELD_NUMBER: _ClassVar[int]
    latent: _tensor_pb2.TensorSpec
    phase: LatentPhase
    rotary_key: _tensor_pb2.TensorSpec
    weights_id: str
    def __init__(self, latent: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., rotary_key: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., weights_id: _Optional[str] = ..., phase: _Optional[_Union[LatentPhase, str]] = ...) -> None: ...

class OperandSummary(_message.Message):
    __slots__ = ["high", "low", "measured_scale"]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    MEASURED_SCALE_FIELD_NUMBER: _ClassVar[int]
    high: float
    low: float
    measured_scale: float
    def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ..., measured_scale: _Optional[float] = ...) -> None: ...

class LatentPhase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
