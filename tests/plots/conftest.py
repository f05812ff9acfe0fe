import itertools

import matplotlib.pyplot as plt
import pytest
from matplotlib.text import Text

from lmsel import datasets


@pytest.fixture(autouse=True)
def leaves_matplotlib_as_it_was():
    plt.close("all")
    plt.figure()  # choosing a backend writes to rcParams
    plt.close("all")
    before = plt.rcParams.copy()
    yield
    plt.close("all")
    assert plt.rcParams == before


@pytest.fixture(scope="session")
def diabetes():
    return datasets.load("diabetes")


@pytest.fixture(scope="session")
def awkward():
    """64 terms whose names are long, start with an underscore and hold invalid TeX."""
    data = datasets.load("diabetes64")
    return data.rename(
        columns={c: f"_a rather long name in $\\frac$ of {c}" for c in data.columns[1:]}
    )


@pytest.fixture
def assert_legible():
    def check(ax):
        """Render, and require that names lie within the figure and clear of each other."""
        ax.figure.draw_without_rendering()
        low, high = sorted(ax.get_ylim())
        ticks = [tick for tick in ax.get_yticklabels() if low <= tick.get_position()[1] <= high]
        texts = [*ticks, *ax.texts, ax.xaxis.label, ax.yaxis.label, ax.title]
        texts += ax.get_legend().get_texts() if ax.get_legend() else []
        boxes = [(text, Text.get_window_extent(text)) for text in texts if text.get_text()]
        for text, box in boxes:
            assert ax.figure.bbox.contains(*box.min) and ax.figure.bbox.contains(*box.max), text
        for (first, box), (second, other) in itertools.combinations(boxes, 2):
            assert not box.overlaps(other), (first, second)

    return check
