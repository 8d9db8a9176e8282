"""Plans, which need only names and shapes. They come back as the API's own messages."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, TypeAlias, TypeVar

from google.protobuf.message import Message

from quantd._arrays import Array, spec_of
from quantd._calibration import CalibrationLike, calibration_value, sampled_layers
from quantd._framing import parse
from quantd._replicas import Replicas
from quantd._selector import JsonLike, SelectorLike, json_bytes, selector_message
from quantd._transport import Route
from quantd.errors import InvalidArgumentError, PlanWarning, QuantdError
from quantd.v1 import embeddings_pb2, layers_pb2, plan_pb2

M = TypeVar("M", bound=Message)

# Tensors by name, as a mapping or as pairs.
NamedTensors: TypeAlias = Mapping[str, Array] | Iterable[tuple[str, Array]]

_LARGEST_UNARY_BYTES = 64 << 10
_ENTRIES_PER_PIECE = 4096
_BULKY_LISTS = ("measurements", "inputs", "attention")
_BULKY_ENTRIES_PER_PIECE = 4
_LONG_LISTS = ("tensors", "modules", "state_dict_keys", "errors")


class PlanCalls:
    _replicas: Replicas

    async def plan_checkpoint(
        self,
        tensors: NamedTensors,
        selector: SelectorLike,
        *,
        format: str = "native",
        model_config: JsonLike | None = None,
        roles: Mapping[str, str] | None = None,
        tensor_parallel: int = 1,
        explain: str = "",
        report_blockers: bool = False,
        calibration: CalibrationLike | None = None,
    ) -> plan_pb2.PlanCheckpointResponse:
        """What becomes of each tensor. Only `dtype` and `shape` are read, so meta tensors will do.

        `roles` corrects the guess at what tensors are, as in {"*.gate": "linear"}.
        """
        request = checkpoint_request(selector_message(selector), format, model_config, roles)
        samples = []
        for name, tensor in pairs_of(tensors):
            request.tensors.append(spec_of(name, tensor))
            samples += [] if calibration is None else sampled_layers([(name, tensor)])
        if calibration is not None:
            request.calibration.CopyFrom(calibration_value(calibration)._use(samples))
        request.review.CopyFrom(layers_pb2.ReviewOptions(tensor_parallel=tensor_parallel, explain=explain))
        request.report_blockers = report_blockers
        return await self._plan_checkpoint(request)

    async def resolve_layers(
        self,
        modules: Iterable[tuple[str, str, Sequence[int]]],
        selector: SelectorLike,
        *,
        model_config: JsonLike | None = None,
        tensor_parallel: int = 1,
        explain: str = "",
        calibration: CalibrationLike | None = None,
        weights: NamedTensors = (),
    ) -> layers_pb2.ResolveLayersResponse:
        """The scheme of each module, and the rule behind it. A module is (name, kind, its weight's shape or ()).

        A `calibration` is checked against the modules, and against any `weights` that are given under their names.
        """
        request = layers_pb2.ResolveLayersRequest(
            modules=[
                layers_pb2.Module(name=name, kind=enum_value(layers_pb2.ModuleKind, "MODULE_KIND_", kind), shape=shape)
                for name, kind, shape in modules
            ],
            selector=selector_message(selector),
            model_config=json_bytes(model_config),
            review=layers_pb2.ReviewOptions(tensor_parallel=tensor_parallel, explain=explain),
        )
        if calibration is not None:
            request.calibration.CopyFrom(calibration_value(calibration)._use(sampled_layers(pairs_of(weights))))
        return await self._plan("ResolveLayers", layers_pb2, request, layers_pb2.ResolveLayersResponse)

    async def plan_embeddings(
        self,
        tensors: NamedTensors = (),
        *,
        table_dtypes: Mapping[str, str] | None = None,
        rows_after_pruning: Mapping[str, int] | None = None,
        environment: Mapping[str, str] | None = None,
        state_dict_keys: Iterable[str] = (),
        model_acc_json: JsonLike | None = None,
    ) -> embeddings_pb2.PlanEmbeddingsResponse:
        """TorchEasyRec's export of one embedding collection; the arguments are PlanEmbeddingsRequest's fields."""
        request = embeddings_pb2.PlanEmbeddingsRequest(
            tensors=[spec_of(name, tensor) for name, tensor in pairs_of(tensors)],
            table_dtypes=table_dtypes,
            rows_after_pruning=rows_after_pruning,
            environment=None
            if environment is None
            else embeddings_pb2.EmbeddingExportEnvironment(variables=environment),
            state_dict_keys=state_dict_keys,
            model_acc_json=None if model_acc_json is None else json_bytes(model_acc_json),
        )
        return await self._plan("PlanEmbeddings", embeddings_pb2, request, embeddings_pb2.PlanEmbeddingsResponse)

    async def _plan_checkpoint(self, request: plan_pb2.PlanCheckpointRequest) -> plan_pb2.PlanCheckpointResponse:
        return await self._plan("PlanCheckpoint", plan_pb2, request, plan_pb2.PlanCheckpointResponse)

    async def _plan(self, method: str, module: Any, request: Message, reply_type: type[M]) -> M:
        async def attempt(route: Route) -> M:
            if request.ByteSize() <= _LARGEST_UNARY_BYTES:
                try:
                    return await self._replicas.ask(route, method, request, reply_type)
                except QuantdError as error:
                    if error.reason != "REPLY_TOO_LARGE":
                        raise
            reply = reply_type()
            frame_in, frame_out = getattr(module, method + "StreamRequest"), getattr(module, method + "StreamResponse")
            frames = (frame_in(piece=piece).SerializeToString() for piece in _pieces(request))
            await self._replicas.stream(
                route, method + "Stream", frames, lambda frame: reply.MergeFrom(parse(frame_out, frame).piece)
            )
            return reply

        return await self._replicas.run(attempt)


def pairs_of(tensors: NamedTensors) -> Iterable[tuple[str, Array]]:
    return tensors.items() if isinstance(tensors, Mapping) else map(_checked_pair, tensors)


def _checked_pair(item: tuple[str, Array]) -> tuple[str, Array]:
    if not (isinstance(item, (tuple, list)) and len(item) == 2 and isinstance(item[0], str)):
        raise TypeError(
            f"expected (name, tensor) pairs, such as model.state_dict().items(), but got a {type(item).__name__}"
        )
    return item


def checkpoint_request(
    selector: layers_pb2.Selector, format: str, model_config: JsonLike | None, roles: Mapping[str, str] | None
) -> plan_pb2.PlanCheckpointRequest:
    return plan_pb2.PlanCheckpointRequest(
        selector=selector,
        format=enum_value(plan_pb2.CheckpointFormat, "CHECKPOINT_FORMAT_", format),
        model_config=json_bytes(model_config),
        roles=[
            plan_pb2.RoleOverride(pattern=pattern, role=enum_value(plan_pb2.TensorRole, "TENSOR_ROLE_", role))
            for pattern, role in (roles or {}).items()
        ],
    )


def warn(message: str, category: type[Warning] = PlanWarning) -> None:
    """Warns at the line that called into this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("quantd."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_of(findings: Iterable[layers_pb2.Finding]) -> None:
    for finding in findings:
        warn(f"{finding.message}{finding.remedy and '; '}{finding.remedy} [{finding.reason}]")


def enum_value(enum: Any, prefix: str, word: str) -> Any:
    words = {name.removeprefix(prefix).lower().replace("_", "-"): value for name, value in enum.items() if value}
    if (key := word.lower().replace("_", "-")) not in words:
        noun = prefix.lower().replace("_", " ")
        raise InvalidArgumentError(f"there is no {noun}{word!r}; choose from {', '.join(words)}", "INVALID_FIELD")
    return words[key]


def _pieces(request: Message) -> Iterator[Message]:
    """Messages that merge into the request."""
    rest = type(request)()
    rest.CopyFrom(request)
    for field, value in request.ListFields():
        if field.name in ("calibration", "checkpoint"):
            rest.ClearField(field.name)
            yield from (type(request)(**{field.name: piece}) for piece in _pieces(value))
        elif field.name in _LONG_LISTS + _BULKY_LISTS:
            rest.ClearField(field.name)
            count = _BULKY_ENTRIES_PER_PIECE if field.name in _BULKY_LISTS else _ENTRIES_PER_PIECE
            for start in range(0, len(value), count):
                yield type(request)(**{field.name: value[start : start + count]})
    yield rest
