"""R-style linear models and model selection."""

from lmsel import dask, datasets, pickling, plots  # noqa: F401 (these register themselves)
from lmsel.assessment.comparison import compare
from lmsel.assessment.criteria import (
    AIC,
    BIC,
    GCV,
    LOOCV,
    QAIC,
    AICc,
    Cp,
    QAICc,
    RCp,
    extractAIC,
    optimism,
)
from lmsel.assessment.cross_validation import cv_glm
from lmsel.assessment.decomposition import bayes_rate, bias_variance
from lmsel.assessment.holdout import OSR2, holdout_error
from lmsel.assessment.nested import nested_cv
from lmsel.assessment.path import Path
from lmsel.assessment.splitting import split
from lmsel.errors import LmselError, LmselWarning
from lmsel.formula.polynomials import lagrange, poly
from lmsel.generics import coef, deviance, fitted, hatvalues, logLik, nobs, residuals, summary, vcov
from lmsel.inference.anova import anova
from lmsel.inference.collinearity import vif
from lmsel.inference.influence import cooks_distance, dfbetas, dffits, rstandard, rstudent
from lmsel.inference.intervals import confint
from lmsel.inference.simulation import simulate
from lmsel.likelihoods.families import (
    Gamma,
    binomial,
    gaussian,
    inverse_gaussian,
    poisson,
    quasibinomial,
    quasipoisson,
)
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.links import Link
from lmsel.likelihoods.negative_binomial import negative_binomial
from lmsel.likelihoods.quasi import quasi
from lmsel.likelihoods.tweedie import tweedie
from lmsel.models.aliasing import alias
from lmsel.models.fit import Fit, predict
from lmsel.models.fitting import glm, glm_nb, lm, model_matrix, update
from lmsel.selection.confirmation import confirm
from lmsel.selection.penalised.fitting import bridge, elastic_net, lasso, ridge
from lmsel.selection.stability import stability
from lmsel.selection.stepwise.search import cv_step, step
from lmsel.selection.stepwise.single_terms import add1, drop1
from lmsel.selection.subsets.search import best_subset, regsubsets

__version__ = "0.1.0"

__all__ = [
    "AIC",
    "BIC",
    "GCV",
    "LOOCV",
    "OSR2",
    "QAIC",
    "AICc",
    "Cp",
    "Family",
    "Fit",
    "Gamma",
    "Link",
    "LmselError",
    "LmselWarning",
    "Path",
    "QAICc",
    "RCp",
    "add1",
    "alias",
    "anova",
    "bayes_rate",
    "best_subset",
    "bias_variance",
    "binomial",
    "bridge",
    "coef",
    "compare",
    "confint",
    "confirm",
    "cooks_distance",
    "cv_glm",
    "cv_step",
    "datasets",
    "deviance",
    "dfbetas",
    "dffits",
    "drop1",
    "elastic_net",
    "extractAIC",
    "fitted",
    "gaussian",
    "glm",
    "glm_nb",
    "hatvalues",
    "holdout_error",
    "inverse_gaussian",
    "lagrange",
    "lasso",
    "lm",
    "logLik",
    "model_matrix",
    "negative_binomial",
    "nested_cv",
    "nobs",
    "optimism",
    "poisson",
    "poly",
    "predict",
    "quasi",
    "quasibinomial",
    "quasipoisson",
    "regsubsets",
    "residuals",
    "ridge",
    "rstandard",
    "rstudent",
    "simulate",
    "split",
    "stability",
    "step",
    "summary",
    "tweedie",
    "update",
    "vcov",
    "vif",
]
