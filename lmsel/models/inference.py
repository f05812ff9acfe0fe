"""What tests, intervals and diagnostics all ask of a fit."""

from lmsel.errors import LmselError
from lmsel.models.fit import Fit
from lmsel.models.fitting import check_fit
from lmsel.models.generalised import GeneralisedFit
from lmsel.models.linear import LinearFit


def check_unpenalised(fit: Fit, function: str) -> None:
    """Refuse anything but a fit by least squares or maximum likelihood."""
    if not isinstance(check_fit(fit), LinearFit | GeneralisedFit):
        raise LmselError(
            f"{function} does not hold for a penalised fit, whose estimates are shrunk. Use "
            "confirm to refit its terms without the penalty, on rows that it has not seen."
        )
