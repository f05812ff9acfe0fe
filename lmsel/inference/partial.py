"""Partial residuals, for judging the shape of each term's effect."""

import numpy as np
import pandas as pd

from lmsel.labels import labels
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block


def partial_residuals(fit: Fit) -> pd.DataFrame:
    """Give the working residuals plus each term's effect, centred if there is an intercept."""
    design, working = fit.design, fit.residual_function("working")
    slopes = np.zeros((design.width, len(design.spans)))
    for term, span in enumerate(design.spans):
        slopes[span, term] = fit.beta[span]
    means = design.intercept * design.total(lambda block: block.X.dense.sum(axis=0)) / fit.nobs

    def of_block(block: Block) -> Floats:
        return np.asarray((block.X.dense - means) @ slopes + working(block)[:, None])

    values = design.per_row(of_block)
    return pd.DataFrame(values, design.local.index, labels(design.formula.labels), copy=False)
