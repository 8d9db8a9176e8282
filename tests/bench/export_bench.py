"""Exports one generated checkpoint with quantctl and with llm-compressor's model_free_ptq, in turn on the same cores.

The comparison favours llm-compressor: its time leaves out Python's imports, and it does not wait for the disk, whereas
quantctl's time is the whole command's, fsync included. The source is in the page cache for both.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from exports import digests, program

SCHEMES = ("W4A16", "FP8_DYNAMIC", "NVFP4A16")
TARGET_RATIO = 5
TARGET_PEAK_MB = 256


def wait_for_peak_mb(process: "subprocess.Popen[bytes]") -> float:
    """A child's peak starts at its parent's, which is why this script leaves PyTorch to other processes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{process.args!r} ended with status {process.returncode}")
    return usage.ru_maxrss * 1024 / 1e6


def run_quantctl(source: Path, output: Path, scheme: str) -> tuple[float, float, float]:
    """The seconds, and the peaks of the client and the server. Starting the server counts."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        environment = {**os.environ, "QUANTD_EXIT_WHEN_STDIN_CLOSES": "1", "QUANTD_LOG_LEVEL": "error"}
        flags = ["--listen", f"unix:{socket}", "--metrics-listen", "127.0.0.1:0", "--devices", "cpu"]
        start = time.perf_counter()
        with subprocess.Popen([program("quantd"), *flags], stdin=subprocess.PIPE, env=environment) as server:
            while not socket.exists():
                if server.poll() is not None:
                    sys.exit("quantd did not start")
                time.sleep(0.002)
            flags = ["--server", f"unix:{socket}", "--scheme", scheme]
            client = subprocess.Popen(
                [program("quantctl"), "quantize", source, output, *flags], stdout=subprocess.DEVNULL
            )
            client_mb = wait_for_peak_mb(client)
            seconds = time.perf_counter() - start
            assert server.stdin is not None
            server.stdin.close()
            return seconds, client_mb, wait_for_peak_mb(server)


def run_llm_compressor(source: Path, output: Path, scheme: str) -> tuple[float, float]:
    command = [sys.executable, "-m", "llm_compressor_export", str(source), str(output), scheme]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        peak_mb = wait_for_peak_mb(process)
    return float(printed.split()[-1]), peak_mb


class Round(NamedTuple):
    seconds: float
    client_mb: float
    server_mb: float
    their_seconds: float
    their_mb: float
    equal: bool

    @property
    def ratio(self) -> float:
        return self.their_seconds / self.seconds


def play_round(source: Path, scheme: str) -> Round:
    ours, theirs = source.with_name("ours"), source.with_name("theirs")
    os.sync()
    figures = (*run_quantctl(source, ours, scheme), *run_llm_compressor(source, theirs, scheme))
    equal = digests(ours) == digests(theirs)
    shutil.rmtree(ours)
    shutil.rmtree(theirs)
    return Round(*figures, equal)


def compare(source: Path, scheme: str, count: int) -> bool:
    """Prints the round with the median ratio, and returns whether it meets the targets."""
    rounds = sorted((play_round(source, scheme) for _ in range(count)), key=lambda each: each.ratio)
    median, equal = rounds[(count - 1) // 2], all(each.equal for each in rounds)
    print(
        f"{scheme:12} {median.seconds:8.2f} s {median.their_seconds:12.2f} s {median.ratio:6.1f} "
        f"{rounds[0].ratio:5.1f} to {rounds[-1].ratio:4.1f} {median.client_mb:6.0f} MB {median.server_mb:5.0f} MB "
        f"{median.their_mb:11.0f} MB  {'equal' if equal else 'DIFFERENT'}",
        flush=True,
    )
    return equal and median.ratio >= TARGET_RATIO and max(median.client_mb, median.server_mb) < TARGET_PEAK_MB


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench export", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="the least size of the checkpoint")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--scheme", action="append", help=f"instead of {', '.join(SCHEMES)}; may be repeated")
    parser.add_argument("--folder", type=Path, help="where to keep the files during the run; by default build/")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        source = Path(scratch, "source")
        generator = Path(__file__).with_name("generate_checkpoint.py")
        subprocess.run([sys.executable, generator, source, str(arguments.gigabytes)], check=True)
        shards = list(source.glob("*.safetensors"))
        print(
            f"{sum(shard.stat().st_size for shard in shards) / 1e9:.2f} GB of bf16 in {len(shards)} shards, "
            f"{len(os.sched_getaffinity(0))} cores, llm-compressor {version('llmcompressor')}, torch {version('torch')}"
        )
        print(f"{'':12} {'TIME':-^25} {'':20} {'PEAK MEMORY':-^33}")
        print(
            "SCHEME         quantctl llm-compressor  RATIO         RANGE  quantctl   quantd llm-compressor  TENSORS",
            flush=True,
        )
        missed = [scheme for scheme in arguments.scheme or SCHEMES if not compare(source, scheme, arguments.rounds)]
    target = f"equal tensors, {TARGET_RATIO} times as fast, and under {TARGET_PEAK_MB} MB in each of our processes"
    if missed:
        sys.exit(f"{', '.join(missed)} missed the target: {target}")
    print(f"All met the target: {target}")


if __name__ == "__main__":
    main()
