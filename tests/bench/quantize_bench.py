"""Quantizes 256 MiB beside a memcpy of the same input, and beside the libraries that the presets come from.

A scheme that measures the tensor first is set against two copies. The libraries get the input a layer at a time, which
spares them most page faults. Compiling is not timed. Dequantizing is set against one copy of its output.
"""

import argparse
import ctypes
import itertools
import tempfile
from collections.abc import Callable, Iterator
from importlib.metadata import version

import torch
from hqq.core.quantize import Quantizer
from race import Function, Match, Peer, Program, make_parser, run
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.quantization import Float8Tensor, Int8Tensor, PerRow, PerTensor
from torchao.quantization.utils import groupwise_affine_quantize_tensor

INPUT_BYTES = 256 << 20
LAYER_BYTES = 32 << 20
HQQ_BYTES = 8 << 20  # The package takes seconds over this much.
MEMCPY_AIM = 0.8
DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32}
TWO_PASSES = ["fp8dq-per_tensor", "nvfp4", "ct-FP8", "ct-NVFP4", "int8-column"]
Quantize = Callable[[torch.Tensor], object]


def codes_and_scales(tensor: Int8Tensor | Float8Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return tensor.qdata, tensor.scale


def torchao_int4(group: int) -> Quantize:
    def quantize(weight: torch.Tensor) -> object:
        codes, scales_and_zeros = groupwise_affine_quantize_tensor(weight, 4, group, weight.dtype)
        return (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8), scales_and_zeros

    return quantize


TORCHAO: dict[str, Quantize] = {
    "int8wo": lambda weight: codes_and_scales(Int8Tensor.from_hp(weight, PerRow())),
    "int4wo-32": torchao_int4(32),
    "int4wo-128": torchao_int4(128),
    "fp8wo": lambda weight: codes_and_scales(Float8Tensor.from_hp(weight, granularity=PerRow())),
    "fp8dq-per_tensor": lambda weight: codes_and_scales(Float8Tensor.from_hp(weight, granularity=PerTensor())),
    "mxfp8": lambda weight: to_mx(weight, torch.float8_e4m3fn, 32),
    "mxfp4": lambda weight: to_mx(weight, torch.float4_e2m1fn_x2, 32),
    "nvfp4": lambda weight: nvfp4_quantize(weight, 16, per_tensor_amax_to_scale(weight.abs().max())),
}
FBGEMM = {"emb-int8": "byte", "emb-int4": "4bit", "emb-int2": "2bit"}
WITHOUT_PEERS = [
    *("int4wo-64", "int4wo-256", "fp8dq-per_row", "fp8-block", "emb-fp16", "emb-fp32"),
    *("ct-W4A16", "ct-W4A16_ASYM", "ct-W8A8", "ct-FP8_DYNAMIC", "ct-NVFP4", "ct-W4A16_ASYM-g16"),
    *("int8-column", "int8-g16-asym", "int4-g16-asym", "gemlite-32-8-None"),
]


def library(name: str, quantize: Quantize, weight: torch.Tensor) -> Peer:
    layers = weight.chunk(-(-weight.nbytes // LAYER_BYTES))
    following = itertools.cycle(layers)
    return Peer(Function(name, lambda: quantize(next(following))), work=1e-9 * layers[0].nbytes)


def torchao(preset: str, weight: torch.Tensor) -> Iterator[Peer]:
    name = f"torchao {version('torchao')}"
    yield library(f"{name}, eager", TORCHAO[preset], weight)
    if preset.startswith("mx"):  # torch.compile has no CPU code for the e8m0 scales.
        return
    compiled = library(f"{name}, torch.compile", torch.compile(TORCHAO[preset], dynamic=False), weight)
    compiled.contender.take_turn(clock=0)
    yield compiled


def fbgemm(preset: str, weight: torch.Tensor) -> Peer:
    """FBGEMM as PyTorch calls it. It takes no bf16, so it gets f16, of the same size."""
    quantize = getattr(torch.ops.quantized, f"embedding_bag_{FBGEMM[preset]}_prepack")
    return library("FBGEMM", quantize, weight.half() if weight.dtype == torch.bfloat16 else weight)


def hqq(preset: str, weight: torch.Tensor) -> Peer:
    bits, group = map(int, preset.split("-")[1:])
    settings = {"nbits": bits, "group_size": group, "axis": 1, "round_zero": bits == 4, "bitpack": False}
    quantize = Quantizer.quantize
    return Peer(Function(f"hqq {version('hqq')}", lambda: quantize(weight, optimize=True, device="cpu", **settings)))


def memcpy(weight: torch.Tensor, target: torch.Tensor, *, twice: bool = False, aim: float = MEMCPY_AIM) -> Peer:
    def copy() -> None:
        ctypes.memmove(target.data_ptr(), weight.data_ptr(), weight.nbytes)

    if twice:
        return Peer(Function("memcpy, twice", copy), aim, work=0.5e-9 * weight.nbytes)
    return Peer(Function("memcpy", copy), aim)


def matches(options: argparse.Namespace) -> Iterator[Match]:
    dtype = DTYPES[options.dtype]
    sample = (torch.randn(HQQ_BYTES // dtype.itemsize) * 0.02).to(dtype)
    values = sample.repeat(INPUT_BYTES * options.scale // HQQ_BYTES)
    target = values.clone()
    with tempfile.NamedTemporaryFile() as file:
        # How many steps HQQ takes depends on the values, so all contenders get the same.
        sample.view(torch.uint8).numpy().tofile(file.name)
        for preset in options.presets or [*TORCHAO, *FBGEMM, "hqq-4-64", *WITHOUT_PEERS]:
            weight = values.view(-1, 128 if preset.startswith("emb-") else 4096)
            if preset.startswith("hqq-"):
                weight = weight[: len(weight) * HQQ_BYTES // INPUT_BYTES]
            arguments = [preset, options.dtype, options.instruction_set, options.threads, *weight.shape, file.name]
            way = "dequantize" if options.dequantize else "quantize"
            ours = Program(options.bin / "quantize_timer", [*arguments, way], options.threads)
            if options.dequantize:
                yield Match(preset, 1e-9 * weight.nbytes, ours, [memcpy(weight, target, aim=0)])
                continue
            peers = [
                hqq(preset, weight) if preset.startswith("hqq-") else memcpy(weight, target, twice=preset in TWO_PASSES)
            ]
            if preset in TORCHAO and not options.memcpy_only:
                peers += torchao(preset, weight)
            if preset in FBGEMM and not options.memcpy_only:
                peers.append(fbgemm(preset, weight))
            yield Match(preset, 1e-9 * weight.nbytes, ours, peers)


if __name__ == "__main__":
    parser = make_parser("quantize", __doc__, scaled="the input's rows")
    parser.add_argument("presets", nargs="*", metavar="PRESET")
    parser.add_argument("--dtype", choices=DTYPES, default="BF16")
    parser.add_argument("--memcpy-only", action="store_true", help="leave out torchao and FBGEMM")
    parser.add_argument("--dequantize", action="store_true", help="time the way back")
    run(parser, "GB/s of values", matches)
