"""R-style linear models and model selection."""

from lmsel.errors import LmselError, LmselWarning

__all__ = ["LmselError", "LmselWarning"]
