"""What the manual's pages point to exists."""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

import quantd

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/**/README.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{i}" if i else slug for slug, count in slugs.items() for i in range(count)}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page: Path) -> None:
    headings = {file: anchors(file) for file in {file for file, _ in links(page)} & set(PAGES)}
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in headings.get(file, ()))
    ]
    assert broken == []


@each_page
def test_source_paths_exist(page: Path) -> None:
    paths = re.findall(r"`((?:client|deploy|docs|kernels|proto|scripts|server|tests)/[\w./-]*)`", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_the_python_clients_methods_exist(page: Path) -> None:
    methods = re.findall(r"\bclient\.([a-z_]+)\(", page.read_text())
    assert [name for name in methods if not hasattr(quantd.Client, name)] == []


def test_the_chart_shows_the_pages_figures() -> None:
    drawn = subprocess.check_output([sys.executable, ROOT / "scripts/ratio_chart.py"], text=True)
    assert (ROOT / "docs/images/ratios.svg").read_text() == drawn, "redraw it with scripts/ratio_chart.py"


def test_the_readme_leads_to_every_page() -> None:
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        page = waiting.pop()
        reached.add(page)
        waiting += {file for file, _ in links(page) if file in PAGES} - reached
    assert set(ROOT.glob("docs/*.md")) - reached == set()
