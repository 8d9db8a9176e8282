"""Quantized attention, ordinary and latent."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from quantd import _dtypes
from quantd._arrays import Array, Home, HostArray, to_floats, to_host
from quantd._exchange import ATTENTION, Payload
from quantd._framing import Result
from quantd._plan_calls import warn
from quantd._weights_calls import Weights, WeightsCalls, id_of
from quantd.errors import AttentionWarning, InvalidArgumentError
from quantd.v1 import attention_pb2 as pb
from quantd.v1 import layers_pb2, tensor_pb2

_TYPES = {"int8": layers_pb2.ATTENTION_TYPE_INT8, "fp8": layers_pb2.ATTENTION_TYPE_FP8}
_PHASES = {"prefill": pb.LATENT_PHASE_PREFILL, "decode": pb.LATENT_PHASE_DECODE}


@dataclass(frozen=True, eq=False)
class AttentionConfig:
    """A layer's type, "int8" or "fp8", and its static scales and offsets by operand: "query", "kv" and so on.

    `name` goes into errors and warnings. With `measure_missing`, each call measures the scales that are not given.
    """

    type: str
    scales: Mapping[str, Array] = field(default_factory=dict)
    offsets: Mapping[str, Array] = field(default_factory=dict)
    name: str = ""
    measure_missing: bool = False

    @staticmethod
    def from_report(report: layers_pb2.AttentionReport, name: str = "") -> AttentionConfig:
        """The config of an entry in a policy's attention table, as resolve_layers reports it."""
        return AttentionConfig(
            layers_pb2.AttentionType.Name(report.type).removeprefix("ATTENTION_TYPE_").lower(),
            {operand: list(entry.scales) for operand, entry in report.operands.items() if entry.scales},
            {operand: list(entry.offsets) for operand, entry in report.operands.items() if entry.offsets},
            name,
        )

    def with_measured(self, *summaries: pb.AttentionSummary) -> AttentionConfig:
        """A static config that also has the scales that some calls measured: the largest for each operand."""
        measured: dict[str, float] = {}
        for summary in summaries:
            for operand, entry in summary.operands.items():
                if entry.measured_scale:
                    measured[operand] = max(measured.get(operand, 0), entry.measured_scale)
        return replace(self, scales={**self.scales, **measured}, measure_missing=False)


class AttentionCalls(WeightsCalls):
    async def attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        config: AttentionConfig,
        *,
        is_causal: bool = False,
        scale: float | None = None,
        top_k: Array | None = None,
        sequences: Iterable[tuple[int, int]] | None = None,
        output_dtype: Any = None,
        return_summary: bool = False,
    ) -> Array:
        """PyTorch's scaled_dot_product_attention, quantized, on tensors of [..., heads, tokens, channels].

        `key` and `value` may have fewer heads, and may be a cache's codes. Unlike PyTorch's, `is_causal` puts the last
        query token at the last key, as decoding needs. `top_k`, of [..., tokens, k], lists the only keys that each
        token sees, padded with -1. `sequences` has the query tokens and key tokens of each of several sequences that
        lie end to end. With `return_summary` the result is a pair, and the summary's warnings are not raised.
        """
        call = _AttentionCall(config, query, is_causal, scale, output_dtype)
        key_tokens = call.add(call.header.key, "key", key, has_heads=True)
        call.add(call.header.value, "value", value, has_heads=True)
        payload = call.finish(key_tokens, top_k, sequences)
        result = await self._replicas.run(lambda route: self._attempt(route, ATTENTION, call.header, payload))
        return call.reply(result, return_summary)

    async def latent_attention(
        self,
        query: Array,
        latent: Array,
        rotary_key: Array,
        kv_b_proj: Weights,
        config: AttentionConfig,
        *,
        phase: Literal["prefill", "decode"],
        is_causal: bool = False,
        scale: float | None = None,
        top_k: Array | None = None,
        sequences: Iterable[tuple[int, int]] | None = None,
        output_dtype: Any = None,
        return_summary: bool = False,
    ) -> Array:
        """Multi-head latent attention, where `latent` and `rotary_key` are [..., tokens, channels].

        A head of the query ends with its rotary channels. The rest is as for `attention`.
        """
        call = _AttentionCall(config, query, is_causal, scale, output_dtype)
        keys = call.header.latent
        keys.weights_id, keys.phase = id_of(kv_b_proj), _choice("phase", phase, _PHASES)
        key_tokens = call.add(keys.latent, "latent", latent, has_heads=False)
        call.add(keys.rotary_key, "rotary_key", rotary_key, has_heads=False)
        payload = call.finish(key_tokens, top_k, sequences)
        result = await self._using(kv_b_proj, lambda route: self._attempt(route, ATTENTION, call.header, payload))
        return call.reply(result, return_summary)


class _AttentionCall:
    """From PyTorch's layout to the API's, which has a row for each token of a whole batch, and back."""

    def __init__(
        self, config: AttentionConfig, query: Array, is_causal: bool, scale: float | None, output_dtype: Any
    ) -> None:
        if not isinstance(config, AttentionConfig):
            raise TypeError(f"expected an AttentionConfig, not {type(config).__name__}")
        self.header = pb.AttentionHeader(
            name=config.name,
            type=_choice("type", config.type, _TYPES),
            causal=is_causal,
            softmax_scale=scale,
            output_dtype=_dtypes.optional_dtype(output_dtype),
            measure_missing_scales=config.measure_missing,
        )
        for operand, values in config.scales.items():
            self.header.scales[operand].scales.extend(to_floats(values))
        for operand, values in config.offsets.items():
            self.header.scales[operand].offsets.extend(to_floats(values))
        self._home = Home.of(query)
        self._arrays: list[HostArray] = []
        query = to_host(query)
        self._batch = query.shape[:-3]
        self._tokens = self.add(self.header.query, "query", query, has_heads=True)

    def add(self, spec: tensor_pb2.TensorSpec, name: str, tensor: Array, *, has_heads: bool) -> int:
        """Describes the next tensor in `spec`, and returns its tokens for each member of the batch."""
        array = to_host(tensor)
        own = ["heads", "tokens", "channels"] if has_heads else ["tokens", "k" if name == "top_k" else "channels"]
        if array.ndim < len(own) or array.shape[: -len(own)] != self._batch:
            wanted = ", ".join([*map(str, self._batch), *own])
            raise InvalidArgumentError(f"{name} has shape {list(array.shape)}, but must be [{wanted}]", "INVALID_SHAPE")
        if has_heads:
            array = array.swapaxes(-3, -2)
        tokens, *rest = array.shape[len(self._batch) :]
        spec.dtype = _dtypes.require_dtype(array.dtype)
        spec.shape.extend([math.prod(self._batch) * tokens, *rest])
        self._arrays.append(array)
        return int(tokens)

    def finish(self, key_tokens: int, top_k: Array | None, sequences: Iterable[tuple[int, int]] | None) -> Payload:
        if top_k is not None:
            self.add(self.header.top_k, "top_k", top_k, has_heads=False)
        lengths = [(self._tokens, key_tokens)] if sequences is None else [(int(q), int(k)) for q, k in sequences]
        if not lengths:
            lengths = [(0, 0)]  # The API would take none to mean one of all the tokens.
        for queries, keys in lengths * math.prod(self._batch):
            self.header.sequences.add(query_tokens=queries, key_tokens=keys)
        return Payload.of(*self._arrays)

    def reply(self, result: Result, return_summary: bool) -> Array:
        values = result.parts["values"]
        output = self._home.adopt(values.reshape(*self._batch, self._tokens, *values.shape[1:])).swapaxes(-3, -2)
        if return_summary:
            return output, result.summary
        for finding in result.summary.warnings:
            layer = finding.layer and f"{finding.layer}: "
            warn(f"{layer}{finding.message}; {finding.remedy} [{finding.reason}]", AttentionWarning)
        return output


def _choice(name: str, word: str, choices: Mapping[str, Any]) -> Any:
    if not isinstance(word, str) or word.lower() not in choices:
        raise InvalidArgumentError(f"{name} is {word!r}, but must be one of {list(choices)}", "INVALID_FIELD")
    return choices[word.lower()]
