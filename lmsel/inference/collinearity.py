"""Variance inflation factors."""

import itertools

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, listing, warn
from lmsel.inference.tables import check_unpenalised, table
from lmsel.labels import labels
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.numerics.triangle import householder, invert, lengths


def vif(fit: Fit) -> pd.Series | pd.DataFrame:
    """Give how much the other terms inflate the variance of each term's coefficients.

    Returns
    -------
    Series or DataFrame
        As R's ``car::vif``: a Series if every term has one column. Otherwise a table of the
        generalised factor ``GVIF``, which does not depend on a term's coding, the term's ``Df``,
        and ``GVIF^(1/(2*Df))``, which is comparable between terms.

    Examples
    --------
    >>> from lmsel import datasets, lm, vif
    >>> vif(lm("y ~ tc + ldl + bmi", datasets.load("diabetes"))).round(2).to_dict()
    {'tc': 5.11, 'ldl': 5.14, 'bmi': 1.07}
    """
    check_unpenalised(fit, "vif")
    design, first = fit.design, int(fit.design.intercept)
    if fit.rank < design.width:
        aliased = listing(design.names.delete(fit.kept))
        raise LmselError(
            f"The inflation is infinite, because other columns determine {aliased}. "
            "alias shows the dependencies; drop a term from each."
        )
    if not fit.terms:
        raise LmselError("The model has no terms, so it has no variance inflation factors.")
    if not first:
        warn("The model has no intercept, so the factors also count the columns' means as overlap.")

    # A term's factor is the determinant of its block of the covariance times that of the inverse.
    root = fit.covariance_root[first:, first:].T
    root = root / lengths(root)
    inverse = invert(root.T)
    edges = np.array(design.layout.edges) - first
    if len(fit.terms) == len(root):
        return pd.Series(lengths(inverse) ** 2, index=labels(fit.terms), name="vif")
    logs = np.array(
        [
            _log_volume(root[:, start:stop]) + _log_volume(inverse[:, start:stop])
            for start, stop in itertools.pairwise(edges)
        ]
    )
    df = np.diff(edges)
    columns = {"GVIF": np.exp(2 * logs), "Df": df, "GVIF^(1/(2*Df))": np.exp(logs / df)}
    return table(labels(fit.terms), columns)


def _log_volume(columns: Floats) -> float:
    sides = lengths(columns) if columns.shape[1] == 1 else householder(columns.copy()).diagonal()
    return float(np.log(np.abs(sides)).sum())
