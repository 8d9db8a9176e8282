"""Calibrates a PyTorch model, and runs it under a policy to see what the policy costs."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch import nn

from quantd._calibrate.run import calibrate
from quantd._calibration import Calibration, CalibrationLike, calibration_value
from quantd._client import Client
from quantd._plan_calls import warn, warn_of
from quantd._search import ImportanceByLayer, Search, check_importance, importance_of, search_value
from quantd._selector import SelectorLike, with_search
from quantd._values import QuantizedTensor
from quantd._weights_calls import Weights
from quantd.errors import FailedPreconditionError, InvalidArgumentError
from quantd.v1 import layers_pb2

__all__ = ["RemoteLinear", "calibrate", "quantize_model"]

Model = TypeVar("Model", bound=nn.Module)


class RemoteLinear(nn.Module):
    """A Linear layer that runs on the server. It keeps `quantized`, to load it again if the server evicts it."""

    def __init__(self, client: Client, quantized: QuantizedTensor, weights: Weights, bias: nn.Parameter | None) -> None:
        super().__init__()
        self.client = client
        self.quantized = quantized
        self.weights = weights
        self.out_features, self.in_features = quantized.shape
        self.bias = bias
        self._dequantized: torch.Tensor | None = None

    @property
    def weight(self) -> torch.Tensor:
        """The dequantized weights, for code that reads a layer's weight instead of calling the layer."""
        if self._dequantized is None:
            with torch.inference_mode(False):
                self._dequantized = self.client.dequantize(self.quantized, dtype=self.quantized.dtype)
        return self._dequantized

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = _RemoteProduct.apply(input, self.bias, self)  # type: ignore[no-untyped-call]
        return output

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}, scheme={self.quantized.scheme}"


class _RemoteProduct(torch.autograd.Function):
    """Gradients pass as through the dequantized weights; without this they would stop here in silence."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, bias: torch.Tensor | None, layer: RemoteLinear) -> Any:
        context.layer = layer
        # Autocast would have converted the input.
        x = x.to(layer.quantized.dtype) if torch.is_autocast_enabled(x.device.type) else x
        return layer.client.linear(x, layer.weights, bias, name=layer.weights.info.tensor.name)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (gradient,) = gradients
        for_input, for_bias, _ = context.needs_input_grad
        return (
            gradient @ context.layer.weight.to(gradient) if for_input else None,
            gradient.reshape(-1, gradient.shape[-1]).sum(0) if for_bias else None,
            None,
        )


def quantize_model(
    model: Model,
    client: Client,
    selector: SelectorLike,
    *,
    remote: bool = True,
    search: Search | None = None,
    importance: ImportanceByLayer | None = None,
    calibration: CalibrationLike | None = None,
) -> Model:
    """Replaces the Linear layers that `selector` chooses, in place, and returns the model.

    Remote layers call the server, and so have its exact arithmetic. With `remote=False` they are ordinary layers that
    hold the dequantized weights, and inputs are not quantized. If a layer is refused, the model stays as it was.
    With `search`, `importance` may give each chosen layer a value for each column, by the layer's name. A
    `calibration` gives static activations their scales, and the importance if that is not given.
    """
    selector = with_search(selector, search)
    check_importance(importance, search_value(selector.search))
    modules = {name: module for name, module in model.named_modules(remove_duplicate=False) if name}
    calibration = None if calibration is None else calibration_value(calibration)
    weights = {name: module.weight for name, module in modules.items() if isinstance(module, nn.Linear)}
    linears = [(name, "linear", tuple(weight.shape)) for name, weight in weights.items()]
    plan = client.resolve_layers(linears, selector, calibration=calibration, weights=weights)
    weights.clear()
    chosen = [layer for layer in plan.layers if layer.outcome == layers_pb2.OUTCOME_QUANTIZED]
    _review_calibration(plan, remote)
    _review(plan, chosen, remote)
    if calibration and selector.search and importance is None:
        importance = {layer.name: calibration.importance(layer.calibrated_layer) for layer in chosen}
    weighing = {
        layer.name: importance_of(layer.name, modules[layer.name].weight.shape[1], importance) for layer in chosen
    }

    rules = {rule.key: rule for rule in plan.policy.rules if not rule.exclusion}
    quantized: dict[str, QuantizedTensor] = {}
    remote_weights: dict[str, Weights] = {}
    for layer in chosen:
        rule = rules.get(layer.rule, layers_pb2.RuleReport())
        quantized[layer.name] = client.quantize(
            modules[layer.name].weight,
            layer.scheme,
            name=layer.name,
            scales=rule.weights.scales[:],
            offsets=rule.weights.offsets[:],
            search=selector.search,
            importance=weighing[layer.name],
        )
        if remote:
            remote_weights[layer.name] = _load(client, quantized[layer.name], layer, rule, calibration)

    for name in list(quantized):
        old: Any = modules.pop(name)
        stored = quantized.pop(name)
        new = RemoteLinear(client, stored, remote_weights[name], old.bias) if remote else _local(client, stored, old)
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, new.train(old.training))
    return model


def _review_calibration(plan: layers_pb2.ResolveLayersResponse, needs_scales: bool) -> None:
    errors = {"CALIBRATION_MISMATCH": "CALIBRATION_MISMATCH"}
    if needs_scales:
        errors["CALIBRATION_INCOMPLETE"] = "MISSING_SCALE"
    for reason, error in errors.items():
        if found := [finding for finding in plan.findings if finding.reason == reason]:
            raise FailedPreconditionError("; ".join([*(finding.message for finding in found), found[0].remedy]), error)


def _review(plan: layers_pb2.ResolveLayersResponse, chosen: list[layers_pb2.ResolvedLayer], remote: bool) -> None:
    # What blocks a checkpoint either does not matter here, or fails when its layer is sent.
    warn_of(finding for finding in plan.findings if not finding.blocking)
    for finding in plan.findings:
        if finding.reason == "UNSUPPORTED_SEARCH":
            raise InvalidArgumentError(f"{finding.message}; {finding.remedy}", finding.reason)
    if not chosen:
        raise InvalidArgumentError(
            f"the selector chooses none of the model's {len(plan.layers)} torch.nn.Linear layers", "NOTHING_SELECTED"
        )
    for layer in chosen:
        if not layer.HasField("scheme"):
            raise InvalidArgumentError(f"no scheme fits layer {layer.name!r}: {layer.explanation}", "INVALID_POLICY")
    if not remote and any(layer.HasField("activation_scheme") for layer in chosen):
        warn("the selector quantizes activations too, which only remote layers do [ACTIVATIONS_NOT_QUANTIZED]")
    if plan.policy.attention:
        warn("the policy quantizes attention too, but only Linear layers are replaced [ATTENTION_NOT_QUANTIZED]")


def _load(
    client: Client,
    stored: QuantizedTensor,
    layer: layers_pb2.ResolvedLayer,
    rule: layers_pb2.RuleReport,
    calibration: Calibration | None,
) -> Weights:
    quantizes_inputs = layer.HasField("activation_scheme")
    return client.load(
        stored,
        name=layer.calibrated_layer or layer.name,
        activation_scheme=layer.activation_scheme if quantizes_inputs else None,
        weight_only=not quantizes_inputs,
        activation_scales=rule.activations.scales[:],
        activation_offsets=rule.activations.offsets[:],
        calibration=calibration if layer.needs_calibration else None,
    )


def _local(client: Client, stored: QuantizedTensor, old: nn.Linear) -> nn.Linear:
    new = nn.Linear(old.in_features, old.out_features, bias=False, device="meta")
    # A new parameter, so that an embedding that is tied to the old one keeps its values.
    new.weight = nn.Parameter(client.dequantize(stored, dtype=stored.dtype), old.weight.requires_grad)
    new.bias = old.bias
    return new
