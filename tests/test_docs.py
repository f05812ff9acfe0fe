"""The manual's examples run, and its reference is complete."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import lmsel

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", flags=re.M | re.S)
TEXTS = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}


@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")  # some examples are there to show one
@pytest.mark.parametrize(
    "page", [page for page, text in TEXTS.items() if BLOCK.search(text)], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(TEXTS[page]):
        padding = "\n" * TEXTS[page].count("\n", 0, block.start(1))  # for true line numbers
        exec(compile(padding + block[1], page, "exec"), namespace)
    plt.close("all")


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: (?:lmsel\.)?(\w+)", "\n".join(TEXTS.values()), flags=re.M)
    assert set(lmsel.__all__) - set(listed) == set()
