from quantd.v1 import calibration_pb2 as _calibration_pb2
from quantd.v1 import scheme_pb2 as _scheme_pb2
from quantd.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

ATTENTION_TYPE_FP8: AttentionType
ATTENTION_TYPE_INT8: AttentionType
ATTENTION_TYPE_UNSPECIFIED: AttentionType
DESCRIPTOR: _descriptor.FileDescriptor
MODULE_KIND_CONV: ModuleKind
MODULE_KIND_CONV1D_TRANSPOSED: ModuleKind
MODULE_KIND_EMBEDDING: ModuleKind
MODULE_KIND_FUSED_EXPERTS: ModuleKind
MODULE_KIND_LINEAR: ModuleKind
MODULE_KIND_NORM: ModuleKind
MODULE_KIND_OTHER: ModuleKind
MODULE_KIND_ROUTER: ModuleKind
MODULE_KIND_UNSPECIFIED: ModuleKind
OUTCOME_EXCLUDED: Outcome
OUTCOME_KEPT_BY_RULE: Outcome
OUTCOME_NOT_LINEAR: Outcome
OUTCOME_NO_RULE: Outcome
OUTCOME_OUTSIDE_BLOCKS: Outcome
OUTCOME_QUANTIZED: Outcome
OUTCOME_SHAPE_SKIPPED: Outcome
OUTCOME_UNSPECIFIED: Outcome
VERDICT_LOST: Verdict
VERDICT_NO_MATCH: Verdict
VERDICT_UNSPECIFIED: Verdict
VERDICT_WON: Verdict

class AttentionReport(_message.Message):
    __slots__ = ["layer_index", "layers", "operands", "type"]
    class OperandsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Operand
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Operand, _Mapping]] = ...) -> None: ...
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    LAYER_INDEX_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    layer_index: int
    layers: _containers.RepeatedScalarFieldContainer[int]
    operands: _containers.MessageMap[str, Operand]
    type: AttentionType
    def __init__(self, layer_index: _Optional[int] = ..., type: _Optional[_Union[AttentionType, str]] = ..., operands: _Optional[_Mapping[str, Operand]] = ..., layers: _Optional[_Iterable[int]] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ["blocking", "layer", "layer_count", "message", "reason", "remedy"]
    BLOCKING_FIELD_NUMBER: _ClassVar[int]
    LAYER_COUNT_FIELD_NUMBER: _ClassVar[int]
    LAYER_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REMEDY_FIELD_NUMBER: _ClassVar[int]
    blocking: bool
    layer: str
    layer_count: int
    message: str
    reason: str
    remedy: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ..., layer: _Optional[str] = ..., remedy: _Optional[str] = ..., layer_count: _Optional[int] = ..., blocking: bool = ...) -> None: ...

class FusedGroup(_message.Message):
    __slots__ = ["members"]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, members: _Optional[_Iterable[str]] = ...) -> None: ...

class Module(_message.Message):
    __slots__ = ["kind", "name", "shape"]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    kind: ModuleKind
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[ModuleKind, str]] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Operand(_message.Message):
    __slots__ = ["needs_scale", "offsets", "scales", "scheme"]
    NEEDS_SCALE_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    needs_scale: bool
    offsets: _containers.RepeatedScalarFieldContainer[float]
    scales: _containers.RepeatedScalarFieldContainer[float]
    scheme: _scheme_pb2.Scheme
    def __init__(self, scheme: _Optional[_Union[_scheme_pb2.Scheme, _Mapping]] = ..., scales: _Optional[_Iterable[float]] = ..., offsets: _Optional[_Iterable[float]] = ..., needs_scale: bool = ...) -> None: ...

class PolicyReport(_message.Message):
    __slots__ = ["attention", "explained_index", "rules", "trials"]
    ATTENTION_FIELD_NUMBER: _ClassVar[int]
    EXPLAINED_INDEX_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    attention: _containers.RepeatedCompositeFieldContainer[AttentionReport]
    explained_index: int
    rules: _containers.RepeatedCompositeFieldContainer[RuleReport]
    trials: _containers.RepeatedCompositeFieldContainer[RuleTrial]
    def __init__(self, rules: _Optional[_Iterable[_Union[RuleReport, _Mapping]]] = ..., attention: _Optional[_Iterable[_Union[AttentionReport, _Mapping]]] = ..., explained_index: _Optional[int] = ..., trials: _Optional[_Iterable[_Union[RuleTrial, _Mapping]]] = ...) -> None: ...

class ResolveLayersRequest(_message.Message):
    __slots__ = ["calibration", "model_config", "modules", "review", "selector"]
    CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    MODEL_CONFIG_FIELD_NUMBER: _ClassVar[int]
    MODULES_FIELD_NUMBER: _ClassVar[int]
    REVIEW_FIELD_NUMBER: _ClassVar[int]
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    calibration: _calibration_pb2.CalibrationUse
    model_config: bytes
    modules: _containers.RepeatedCompositeFieldContainer[Module]
    review: ReviewOptions
    selector: Selector
    def __init__(self, modules: _Optional[_Iterable[_Union[Module, _Mapping]]] = ..., selector: _Optional[_Union[Selector, _Mapping]] = ..., model_config: _Optional[bytes] = ..., review: _Optional[_Union[ReviewOptions, _Mapping]] = ..., calibration: _Optional[_Union[_calibration_pb2.CalibrationUse, _Mapping]] = ...) -> None: ...

class ResolveLayersResponse(_message.Message):
    __slots__ = ["findings", "layers", "policy"]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    layers: _containers.RepeatedCompositeFieldContainer[ResolvedLayer]
    policy: PolicyReport
    def __init__(self, layers: _Optional[_Iterable[_Union[ResolvedLayer, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., policy: _Optional[_Union[PolicyReport, _Mapping]] = ...) -> None: ...

class ResolveLayersStreamRequest(_message.Message):
    __slots__ = ["piece"]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    piece: ResolveLayersRequest
    def __init__(self, piece: _Optional[_Union[ResolveLayersRequest, _Mapping]] = ...) -> None: ...

class ResolveLayersStreamResponse(_message.Message):
    __slots__ = ["piece"]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    piece: ResolveLayersResponse
    def __init__(self, piece: _Optional[_Union[ResolveLayersResponse, _Mapping]] = ...) -> None: ...

class ResolvedLayer(_message.Message):
    __slots__ = ["activation_scheme", "calibrated_layer", "explanation", "name", "needs_calibration", "outcome", "rule", "scheme"]
    ACTIVATION_SCHEME_FIELD_NUMBER: _ClassVar[int]
    CALIBRATED_LAYER_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NEEDS_CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    activation_scheme: _scheme_pb2.Scheme
    calibrated_layer: str
    explanation: str
    name: str
    needs_calibration: bool
    outcome: Outcome
    rule: str
    scheme: _scheme_pb2.Scheme
    def __init__(self, name: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., rule: _Optional[str] = ..., scheme: _Optional[_Union[_scheme_pb2.Scheme, _Mapping]] = ..., activation_scheme: _Optional[_Union[_scheme_pb2.Scheme, _Mapping]] = ..., explanation: _Optional[str] = ..., calibrated_layer: _Optional[str] = ..., needs_calibration: bool = ...) -> None: ...

class ReviewOptions(_message.Message):
    __slots__ = ["explain", "tensor_parallel"]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    TENSOR_PARALLEL_FIELD_NUMBER: _ClassVar[int]
    explain: str
    tensor_parallel: int
    def __init__(self, tensor_parallel: _Optional[int] = ..., explain: _Optional[str] = ...) -> None: ...

class RuleReport(_message.Message):
    __slots__ = ["activations", "exclusion", "key", "label", "layer_count", "output_dtype", "weights"]
    ACTIVATIONS_FIELD_NUMBER: _ClassVar[int]
    EXCLUSION_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    LAYER_COUNT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_DTYPE_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    activations: Operand
    exclusion: bool
    key: str
    label: str
    layer_count: int
    output_dtype: _tensor_pb2.DataType
    weights: Operand
    def __init__(self, key: _Optional[str] = ..., exclusion: bool = ..., layer_count: _Optional[int] = ..., label: _Optional[str] = ..., weights: _Optional[_Union[Operand, _Mapping]] = ..., activations: _Optional[_Union[Operand, _Mapping]] = ..., output_dtype: _Optional[_Union[_tensor_pb2.DataType, str]] = ...) -> None: ...

class RuleTrial(_message.Message):
    __slots__ = ["exclusion", "explanation", "key", "verdict"]
    EXCLUSION_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    exclusion: bool
    explanation: str
    key: str
    verdict: Verdict
    def __init__(self, key: _Optional[str] = ..., exclusion: bool = ..., verdict: _Optional[_Union[Verdict, str]] = ..., explanation: _Optional[str] = ...) -> None: ...

class Selector(_message.Message):
    __slots__ = ["exclude", "exclude_from_config", "fused_groups", "kv_cache", "policy", "scheme", "search", "torchao"]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FROM_CONFIG_FIELD_NUMBER: _ClassVar[int]
    FUSED_GROUPS_FIELD_NUMBER: _ClassVar[int]
    KV_CACHE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    TORCHAO_FIELD_NUMBER: _ClassVar[int]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    exclude_from_config: bool
    fused_groups: _containers.RepeatedCompositeFieldContainer[FusedGroup]
    kv_cache: AttentionType
    policy: bytes
    scheme: _scheme_pb2.Scheme
    search: _scheme_pb2.ScaleSearch
    torchao: TorchaoConfig
    def __init__(self, scheme: _Optional[_Union[_scheme_pb2.Scheme, _Mapping]] = ..., torchao: _Optional[_Union[TorchaoConfig, _Mapping]] = ..., policy: _Optional[bytes] = ..., exclude: _Optional[_Iterable[str]] = ..., exclude_from_config: bool = ..., fused_groups: _Optional[_Iterable[_Union[FusedGroup, _Mapping]]] = ..., search: _Optional[_Union[_scheme_pb2.ScaleSearch, str]] = ..., kv_cache: _Optional[_Union[AttentionType, str]] = ...) -> None: ...

class TorchaoConfig(_message.Message):
    __slots__ = ["config", "filter", "lenient"]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    LENIENT_FIELD_NUMBER: _ClassVar[int]
    config: str
    filter: str
    lenient: bool
    def __init__(self, config: _Optional[str] = ..., lenient: bool = ..., filter: _Optional[str] = ...) -> None: ...

class ModuleKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class AttentionType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
