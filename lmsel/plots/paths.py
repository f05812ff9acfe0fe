"""The plots of a path: scores along it, and what its models contain."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from lmsel.assessment.comparison import Comparison
from lmsel.assessment.path import Path
from lmsel.assessment.scoreboard import ALL_CRITERIA, BY_LOSS
from lmsel.errors import LmselError
from lmsel.plots.canvas import names_of
from lmsel.plots.contents import plot_coefficients, plot_inclusion_map
from lmsel.plots.scores import Score, draw_by_complexity, draw_by_label, draw_by_name
from lmsel.selection.penalised.search import PenaltyPath
from lmsel.selection.stepwise.path import StepPath
from lmsel.selection.tuning import TuningPath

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
    elif isinstance(path, PenaltyPath):
        return plot_coefficients(path, ax)
    else:
        scores = [_own_score(path)]

    table, title = path.table, _title(path, scores[0].name) if len(scores) == 1 else "Criterion"
    match path.kind:
        case "step":
            return draw_by_name(["Start", *table["Step"][1:]], scores, title, ax, joined=True)
        case "comparison":
            return draw_by_label(table.index, path.scores("edf"), scores, title, ax)
    measure = str(table.columns[0])  # the size or the penalty
    return draw_by_complexity(measure, path.scores(measure), scores, title, ax)


def _score(path: Path, name: str) -> Score:
    errors = "se" if name == "error" else f"{name}_se"
    se = path.scores(errors) if errors in path.table else None
    values = path.scores(name)
    if name == path.criterion:
        return Score(name, values, path.best_position(name), se)
    if name in ALL_CRITERIA:
        return Score(name, values, path.best_position(name), se, "Best")
    return Score(name, values, path.chosen, se)  # a column that describes, and prefers no model


def _title(path: Path, name: str) -> str:
    if isinstance(path, TuningPath) and name == "error":
        return _LOSSES.get(path.loss, "Mean loss")
    if isinstance(path, Comparison) and name in BY_LOSS:
        return f"{_LOSSES.get(path.search.rules.loss.name, 'Mean loss')} ({name})"
    return name


def _own_score(path: Path) -> Score:
    if not isinstance(path, StepPath) or path.criterion not in ("AIC", "BIC", "pvalue"):
        return _score(path, path.criterion)
    # As in R, the column called AIC carries the search's penalty, whatever that was.
    label = "BIC" if path.criterion == "BIC" else "AIC" if path.k == 2 else f"AIC, k = {path.k:.3g}"
    return Score(label, path.table["AIC"].to_numpy(), path.chosen)
