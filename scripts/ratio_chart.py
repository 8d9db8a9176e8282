"""Prints docs/images/ratios.svg, from the tables of docs/performance.md."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
WIDTH, BAR_PITCH, LEVEL_X, DOUBLING = 800, 22, 450, 52


class Bar(NamedTuple):
    """Its figure is in the first row of the section that starts with these cells and has this column."""

    job: str
    peer: str
    section: str
    row: tuple[str, ...]
    column: str


BARS = [
    Bar("Quantize int4wo-128", "compiled torchao", "Quantizing", ("int4wo-128",), "Over compiled torchao"),
    Bar("Quantize fp8wo", "compiled torchao", "Quantizing", ("fp8wo",), "Over compiled torchao"),
    Bar("Quantize emb-int4", "FBGEMM", "Quantizing", ("emb-int4",), "Over FBGEMM"),
    Bar("Quantize emb-int8", "FBGEMM", "Quantizing", ("emb-int8",), "Over FBGEMM"),
    Bar("Export W4A16", "llm-compressor", "Exporting", ("W4A16",), "Ratio"),
    Bar("Export FP8_DYNAMIC", "llm-compressor", "Exporting", ("FP8_DYNAMIC",), "Ratio"),
    Bar("Python, int4wo-128", "torchao in process", "From Python", ("int4wo-128",), "Ratio"),
    Bar("Python, fp8wo", "torchao in process", "From Python", ("fp8wo",), "Ratio"),
    Bar("int8dq, 1 row", "oneDNN", "Layers", ("int8dq",), "1 row"),
    Bar("int8dq, 256 rows", "oneDNN", "Layers", ("int8dq",), "256"),
    Bar("int4 with int8 inputs, 1 row", "llama.cpp", "Layers", ("int4-g32 with int8-g32 inputs",), "1 row"),
    Bar("int4wo-32, 1 row", "llama.cpp", "Layers", ("int4wo-32", "llama.cpp"), "1 row"),
    Bar("int8wo, 256 rows", "oneDNN", "Layers", ("int8wo",), "256"),
    Bar("Lookup emb-int4, 64 wide", "FBGEMM", "Lookups", ("emb-int4",), "Ratio"),
    Bar("INT8 attention, decode", "PyTorch f32", "Attention", ("Decode over 4,096 tokens of codes",), "INT8"),
    Bar("INT8 attention, long prefill", "PyTorch f32", "Attention", ("Prefill of 4,096 tokens",), "INT8"),
    Bar("Stream, int8wo", "a TCP echo", "The stream", ("int8wo",), "Share of the echo's bytes per CPU-second"),
]


def rows_of(section: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's cells, after those of its table's head. An empty first cell repeats the one above."""
    for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        head, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        first = ""
        for row in rows:
            first = row[0] or first
            yield head, [first, *row[1:]]


def figure_of(bar: Bar, page: str) -> str:
    section = re.sub("[`*]", "", page).partition(f"\n## {bar.section}\n")[2].partition("\n## ")[0]
    for head, cells in rows_of(section):
        if bar.column in head and tuple(cells[: len(bar.row)]) == bar.row:
            return cells[head.index(bar.column)].split()[0]
    raise SystemExit(f"{PAGE.name} has no figure for {bar}")


def draw(page: str) -> Iterator[str]:
    bottom = 10 + BAR_PITCH * len(BARS)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 42}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#222">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    for power in range(-1, 7):
        x = LEVEL_X + DOUBLING * power
        yield f'<path d="M{x} 8V{bottom}" stroke="{"#ddd" if power else "#222"}"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{2**power:g}&#215;</text>'
    for index, bar in enumerate(BARS):
        figure, y = figure_of(bar, page), 24 + BAR_PITCH * index
        length = DOUBLING * math.log2(float(figure))
        yield (
            f'<text x="8" y="{y}">{bar.job}</text><text x="215" y="{y}" fill="#666">{bar.peer}</text>'
            f'<rect x="{LEVEL_X + min(length, 0):.1f}" y="{y - 12}" width="{max(abs(length), 1):.1f}" height="15" '
            f'fill="{"#c05621" if length < 0 else "#2b6cb0"}"/>'
            f'<text x="{LEVEL_X + max(length, 0) + 5:.1f}" y="{y}">{figure}</text>'
        )
    caption = "quantd's speed over the peer's, on the CPU"
    yield f'<text x="{LEVEL_X + 2 * DOUBLING}" y="{bottom + 35}" text-anchor="middle" fill="#666">{caption}</text></svg>'


if __name__ == "__main__":
    print(*draw(PAGE.read_text(encoding="utf-8")), sep="\n")
