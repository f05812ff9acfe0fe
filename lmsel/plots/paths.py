"""The plots of a path: scores along it, and what its models contain."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from lmsel.assessment.path import Path
from lmsel.errors import LmselError
from lmsel.plots.canvas import names_of
from lmsel.plots.contents import plot_coefficients, plot_inclusion_map
from lmsel.plots.scores import Score, draw_by_complexity, draw_by_name

_LOSSES = {
    "squared": "Mean squared error",
    "absolute": "Mean absolute error",
    "deviance": "Mean deviance",
    "misclassification": "Misclassification rate",
}


def plot_path(
    path: Path, criterion: str | Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a path, with its chosen model marked.

    Parameters
    ----------
    path
        The path; as a method, this is ``path.plot()``.
    criterion
        A criterion or column of the table to draw, or several that share a scale. The best model
        by each is marked. By default, subsets are drawn as a map of their terms, a penalty path
        as its coefficients, and any other path by the criterion of its search.
    ax
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from lmsel import datasets, lm, step
    >>> path = step(lm("y ~ 1", datasets.load("diabetes")), "~ .").path
    >>> [label.get_text() for label in path.plot().get_yticklabels()][:3]
    ['Start', '+ bmi', '+ ltg']
    """
    if not isinstance(path, Path):
        raise LmselError(f"A path is needed, such as fit.path, not a {type(path).__name__}.")
    if criterion is not None:
        scores = [_score(path, name) for name in names_of("criterion", criterion)]
    elif path.kind == "subsets":
        return plot_inclusion_map(path, ax)
    elif path.kind == "penalty":
        return plot_coefficients(path, ax)
    else:
        scores = [_own_score(path)]

    table = path.table
    match path.kind:
        case "step":
            return draw_by_name(["Start", *table["Step"][1:]], scores, ax, joined=True)
        case "comparison":
            return draw_by_name(list(table.index), scores, ax, joined=False)
    parameter = "size" if path.kind == "subsets" else str(table.columns[0])
    return draw_by_complexity(parameter, table[parameter].to_numpy(dtype=float), scores, ax)


def _score(path: Any, name: str) -> Score:
    values, best = path.scores(name), path.best_position(name)
    if path.kind == "tuning" and name == "error":
        label = _LOSSES.get(path.loss, f"Mean {path.loss} loss")
        return Score(label, values, best, path.scores("se"), path.least)
    return Score(name, values, best)


def _own_score(path: Any) -> Score:
    if path.kind != "step" or path.criterion not in ("AIC", "BIC", "pvalue"):
        return _score(path, path.criterion)
    # As in R, the column called AIC carries the search's penalty, whatever that was.
    label = "BIC" if path.criterion == "BIC" else "AIC" if path.k == 2 else f"AIC, k = {path.k:.3g}"
    return Score(label, path.table["AIC"].to_numpy(), path.chosen)
