"""Times quantize_state_dict through a local server beside eager torchao on one thread, then watches its memory.

Both get the Linear weights of four layers of an 8-billion-parameter Llama, in bf16. A row is the round with the median ratio.
"""

import argparse
import itertools
import os
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch
from torchao.dtypes import Int4CPULayout
from torchao.quantization import float8_weight_only, int4_weight_only, int8_weight_only, quantize_

import quantd

SHAPES = {
    "self_attn.q_proj": (4096, 4096),
    "self_attn.k_proj": (1024, 4096),
    "self_attn.v_proj": (1024, 4096),
    "self_attn.o_proj": (4096, 4096),
    "mlp.gate_proj": (14336, 4096),
    "mlp.up_proj": (14336, 4096),
    "mlp.down_proj": (4096, 14336),
}
TORCHAO_CONFIGS = {
    "int8wo": int8_weight_only,
    "int4wo-128": lambda: int4_weight_only(group_size=128, layout=Int4CPULayout()),
    "fp8wo": float8_weight_only,
}
LAYERS = 4
TARGET_RATIO = 5
Weights = dict[str, torch.Tensor]


def with_torchao(weight: torch.Tensor, scheme: str) -> torch.Tensor:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    quantize_(layer, TORCHAO_CONFIGS[scheme]())
    return layer.weight


def check_same_codes(client: quantd.Client, weight: torch.Tensor, scheme: str) -> None:
    theirs = with_torchao(weight, scheme).tensor_impl.get_plain()[0]
    ours = client.quantize(weight, scheme).parts["data"]
    if scheme.startswith("int4"):
        ours, theirs = torch.stack([ours >> 4, ours & 15], dim=-1).flatten(1), theirs.to(torch.uint8)
    if not torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)):
        raise SystemExit(f"{scheme}: the codes differ from torchao's")


class Seconds(NamedTuple):
    wall: float
    caller: float
    server: float


def clocks(server: quantd.LocalServer) -> Seconds:
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return Seconds(time.perf_counter(), time.process_time(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"))


def time_draining(server: quantd.LocalServer, results: Iterator[object]) -> Seconds:
    before = clocks(server)
    for _ in results:
        pass
    return Seconds(*(end - start for start, end in zip(before, clocks(server))))


def compare(server: quantd.LocalServer, weights: Weights, scheme: str, rounds: int) -> None:
    check_same_codes(server, min(weights.values(), key=torch.numel)[:64], scheme)
    runs = [
        (
            time_draining(server, (with_torchao(weight, scheme) for weight in weights.values())),
            time_draining(server, server.quantize_state_dict(iter(weights.items()), scheme=scheme)),
        )
        for _ in range(rounds)
    ]
    runs.sort(key=lambda run: run[0].wall / run[1].wall)
    theirs, ours = runs[(rounds - 1) // 2]
    spread = "-".join(f"{run[0].wall / run[1].wall:.1f}" for run in (runs[0], runs[-1]))
    gigabytes = sum(weight.nbytes for weight in weights.values()) / 1e9
    ratio = theirs.wall / ours.wall
    figures = [gigabytes / theirs.wall, gigabytes / ours.wall, ratio]
    figures += [seconds / gigabytes for seconds in (theirs.caller, ours.caller, ours.server)]
    print_row(scheme, *(f"{figure:.2f}" for figure in figures), spread, "met" if ratio >= TARGET_RATIO else "MISSED")


def print_row(label: str, *cells: str) -> None:
    print(f"{label:<12}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def watch_memory(client: quantd.LocalServer, weights: Weights, gigabytes: float) -> None:
    """Every tensor is a new copy, as when FSDP gathers it, so any that the client kept would show."""
    total = int(gigabytes * 1e9)
    peaks = [0.0] * 5
    before = resident_mib()

    def fresh_tensors() -> Iterator[tuple[str, torch.Tensor]]:
        made = 0
        for index, (name, weight) in enumerate(itertools.cycle(weights.items())):
            if made >= total:
                return
            made += weight.nbytes
            yield f"{index}.{name}", weight.clone()

    def note(done: int, _: int | None) -> None:
        fifth = min(5 * done // total, 4)
        peaks[fifth] = max(peaks[fifth], resident_mib() - before)

    seconds = time_draining(client, client.quantize_state_dict(fresh_tensors(), scheme="fp8wo", progress=note)).wall
    print(f"\n{gigabytes:g} GB of fp8wo in {seconds:.1f} s. The client's most added memory in each fifth, in MiB:")
    print("  ".join(f"{peak:.0f}" for peak in peaks))


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not kind(text) > 0:
            raise ValueError(text)
        return kind(text)

    return positive_number


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench python", description=__doc__)
    parser.add_argument("program", help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=positive(int), default=3)
    parser.add_argument("--scale", type=positive(int), default=1, help="multiplies each weight's rows")
    parser.add_argument("--gigabytes", type=positive(float), default=10, help="how much to send while watching memory")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    layer = {
        name: torch.randn(shape).mul_(0.02).bfloat16().repeat(arguments.scale, 1) for name, shape in SHAPES.items()
    }
    # The layers share their values, which are still far larger than any cache.
    weights = {f"layers.{index}.{name}.weight": weight for index in range(LAYERS) for name, weight in layer.items()}
    with quantd.local_server(program=arguments.program) as client:
        device = client.get_server_info().devices[0].description
        print(
            f"torchao {version('torchao')}, torch {torch.__version__}, grpcio {version('grpcio')}, zlib-ng {version('zlib-ng')}; quantd on {device}"
        )
        print(f"{'':<12}{'GB/s of input':>20}{'':>10}{'processor seconds per GB':>30}")
        print_row(
            "scheme", "torchao", "quantd", "ratio", "torchao", "client", "server", "range", f"ratio {TARGET_RATIO}"
        )
        for scheme in TORCHAO_CONFIGS:
            compare(client, weights, scheme, arguments.rounds)
        watch_memory(client, weights, arguments.gigabytes)


if __name__ == "__main__":
    main()
