"""scikit-learn estimators that run any lmsel procedure. They need the ``sklearn`` extra."""

from lmsel.sklearn.estimators import Classifier, Regressor, Selector

__all__ = ["Classifier", "Regressor", "Selector"]
