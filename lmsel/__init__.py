"""R-style linear models and model selection."""

from lmsel import datasets
from lmsel.assessment.criteria import AIC, BIC, GCV, LOOCV, AICc, Cp, RCp, extractAIC, optimism
from lmsel.assessment.cross_validation import cv_glm
from lmsel.assessment.path import Path
from lmsel.errors import LmselError, LmselWarning
from lmsel.formula.polynomials import lagrange, poly
from lmsel.models.families import (
    Gamma,
    binomial,
    gaussian,
    inverse_gaussian,
    poisson,
    quasibinomial,
    quasipoisson,
)
from lmsel.models.fit import Fit
from lmsel.models.fitting import glm, lm, model_matrix, update
from lmsel.models.prediction import predict

__all__ = [
    "AIC",
    "BIC",
    "GCV",
    "LOOCV",
    "AICc",
    "Cp",
    "Fit",
    "Gamma",
    "LmselError",
    "LmselWarning",
    "Path",
    "RCp",
    "binomial",
    "cv_glm",
    "datasets",
    "extractAIC",
    "gaussian",
    "glm",
    "inverse_gaussian",
    "lagrange",
    "lm",
    "model_matrix",
    "optimism",
    "poisson",
    "poly",
    "predict",
    "quasibinomial",
    "quasipoisson",
    "update",
]
