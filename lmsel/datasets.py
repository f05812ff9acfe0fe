"""The bundled data sets: a CSV file and a card for each."""

from pathlib import Path

import pandas as pd

from lmsel.errors import check_choice

# A wheel carries the files inside the package; a checkout keeps them beside it.
_IN_WHEEL = Path(__file__).with_name("_datasets")
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[1] / "datasets"


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set.

    Parameters
    ----------
    name
        One of the names that `available` lists.

    Returns
    -------
    DataFrame
        A new frame, which the caller may change freely.

    Examples
    --------
    >>> from lmsel import datasets
    >>> datasets.load("diabetes").shape
    (442, 11)
    """
    return pd.read_csv(_file(name, ".csv"))


def available() -> pd.DataFrame:
    """List the bundled data sets.

    Returns
    -------
    DataFrame
        ``rows``, ``columns`` and ``description``, indexed by name.

    Examples
    --------
    >>> from lmsel import datasets
    >>> list(datasets.available().index)
    ['cholesterol', 'diabetes', 'diabetes64', 'nodal', 'penguins', 'yesterday']
    """
    # A card's first paragraph is its title and the second describes the set.
    rows = [(name, *load(name).shape, card(name).split("\n\n")[1]) for name in _names()]
    return pd.DataFrame(rows, columns=["name", "rows", "columns", "description"]).set_index("name")


def card(name: str) -> str:
    """Describe a bundled data set: its source, licence and columns.

    Parameters
    ----------
    name
        One of the names that `available` lists.

    Returns
    -------
    str
        Markdown text.

    Examples
    --------
    >>> from lmsel import datasets
    >>> print(datasets.card("penguins"))
    # penguins
    ...
    - Licence: CC0.
    ...
    """
    return _file(name, ".md").read_text(encoding="utf-8")


def _names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.csv"))


def _file(name: str, suffix: str) -> Path:
    check_choice("name", name, _names())
    return _FOLDER / f"{name}{suffix}"
