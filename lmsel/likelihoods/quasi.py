"""Families that are only a link and a variance function."""

from lmsel.errors import check_choice
from lmsel.likelihoods.families import (
    GammaFamily,
    Gaussian,
    InverseGaussian,
    QuasiBinomial,
    QuasiPoisson,
    named,
)
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.links import Link, power_link


class Quasi(Family):
    """Put before a family, it keeps the mean and variance and disowns the distribution."""

    name, quasi, holds_dispersion = "quasi", True, True
    variance_name: str

    def __repr__(self) -> str:
        return f"quasi(link={self.link.name!r}, variance={self.variance_name!r})"


class _Constant(Quasi, Gaussian):
    variance_name = "constant"


class _Proportion(Quasi, QuasiBinomial):
    variance_name = "mu(1-mu)"


class _Linear(Quasi, QuasiPoisson):
    variance_name = "mu"


class _Square(Quasi, GammaFamily):
    variance_name = "mu^2"


class _Cube(Quasi, InverseGaussian):
    variance_name = "mu^3"


_BY_VARIANCE = {
    kind.variance_name: kind for kind in (_Constant, _Proportion, _Linear, _Square, _Cube)
}


@named
def quasi(link: str | float | Link = "identity", variance: str = "constant") -> Family:
    """Give a link and a variance function, with an estimated dispersion and no likelihood.

    Parameters
    ----------
    link
        The name of any link, or a number for that power of the mean: R's ``power(1/3)`` is ``1/3``.
    variance
        ``"constant"``, ``"mu(1-mu)"``, ``"mu"``, ``"mu^2"`` or ``"mu^3"``.

    Examples
    --------
    >>> from lmsel import datasets, glm, quasi
    >>> glm("y ~ bmi", datasets.load("diabetes"), quasi("log", "mu^2")).family
    quasi(link='log', variance='mu^2')
    """
    check_choice("variance", variance, _BY_VARIANCE)
    return _BY_VARIANCE[variance](power_link("link", link))
