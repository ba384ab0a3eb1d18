"""The manual's examples run, and what it quotes from the code is current."""

import re
from pathlib import Path

import jax
import pytest
import route_tables

import jax_rocm_ext as jrx
from jax_rocm_ext._cli.benchmark import records
from jax_rocm_ext._core import autotune, tuning

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    """A comment `<!-- needs ... -->` before a block keeps it from running here."""
    pattern = rf"^(<!-- needs .*? -->\n)?```{language}\n(.*?)^```"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [code for needs, code in found if not needs]


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if blocks(page, "python")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, monkeypatch):
    """The blocks of a page share their names, as in one script."""
    monkeypatch.setattr(autotune, "_of_this_process", {})  # which `tune` would leave to other tests
    monkeypatch.setattr(jax, "clear_caches", lambda: None)
    names = {"__name__": "example"}
    try:
        with jax.enable_x64(False):
            for number, code in enumerate(blocks(page, "python"), 1):
                exec(compile(code, f"{page.name}, example {number}", "exec"), names)
    finally:
        jrx.disable()
    assert "jrx" in names


def test_example_files_are_valid(tmp_path):
    results, tunings = tmp_path / "results.json", tmp_path / "tuning.json"
    for file, page in ((results, "commands"), (tunings, "tuning")):
        (text,) = blocks(ROOT / f"docs/{page}.md", "json")
        file.write_text(text, encoding="utf-8")
    assert records.read(results).records
    assert tuning.read(tunings).pins


def test_route_tables_are_current():
    page = route_tables.PAGE.read_text(encoding="utf-8")
    assert page == route_tables.filled(page), "run: python -m tests.route_tables"


def test_troubleshooting_quotes_real_messages():
    page = (ROOT / "docs/install/troubleshooting.md").read_text(encoding="utf-8")
    patterns = "jax_rocm_ext/**/*.py", "cmake/*.cmake", "csrc/gpu/runtime/*.h"
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    quoted = {text.removesuffix(" …") for text in re.findall(r"^\| `(.*?)`", page, re.MULTILINE)}
    assembled = {"JAX has no rocm device", "GLIBC_… not found"}
    assert {text for text in quoted if text not in source} == assembled
