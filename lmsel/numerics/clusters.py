"""The CR2 covariance of Bell and McCaffrey, and its degrees of freedom (Pustejovsky and Tipton).

If the errors are spherical, the residuals have covariance I - B C B', for a basis B of few columns.
CR2 multiplies each group's residuals by the inverse root of its block of that. Only products of a
group's rows matter, so a large group is replaced by its R factor: no matrix is wider than B.
"""

import numpy as np

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import gram

_SINGULAR = 1e-10
_CELLS_AT_ONCE = 2**22


class Clusters:
    """Grouped rows, in coordinates where their weighted columns are orthonormal.

    `meat` is the covariance of the coefficients. Along the directions in `exact`, a single group
    is fitted with no residual, so nothing shows their variance.
    """

    def __init__(self, rows: Floats, residuals: Floats, weights: Floats, groups: Ints) -> None:
        """Take the rows and residuals times the roots of the `weights`."""
        rank = rows.shape[1]
        self._core, cells = np.eye(rank), [rows, residuals]
        if np.ptp(weights):  # the working model still has equal variances, as in clubSandwich
            roots = np.sqrt(weights / weights.mean())
            cells = [rows * roots[:, None], rows / roots[:, None], residuals / roots]
            self._core = np.block([[0 * self._core, self._core], [self._core, -gram(cells[0])]])
        table, sizes = np.column_stack(cells), np.bincount(groups)
        order, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
        self.count = int(np.count_nonzero(sizes))
        self.meat, exact = np.zeros((rank, rank)), []
        self._stacks: list[tuple[Floats, Floats]] = []
        for size in np.unique(sizes[sizes > 0]):  # groups of one size are worked on together
            stack = table[order[starts[sizes == size, None] + np.arange(size)]]
            if size > table.shape[1]:
                stack = np.linalg.qr(stack, mode="r")
            basis = stack[..., :-1]
            values, axes = np.linalg.eigh(np.eye(stack.shape[1]) - basis @ self._core @ basis.mT)
            turned, is_exact = axes.mT @ stack, values < _SINGULAR
            adjusted = turned[..., :rank] / np.sqrt(np.where(is_exact, np.inf, values))[..., None]
            self.meat += gram(np.einsum("gri,gr->gi", adjusted, turned[..., -1]))
            exact.append(turned[is_exact][:, -rank - 1 : -1])
            self._stacks.append((adjusted, turned[..., :-1]))
        self.exact = np.concatenate(exact)
        self.exact /= np.linalg.norm(self.exact, axis=1, keepdims=True)

    def df(self, contrasts: Floats) -> Floats:
        """Give the degrees of freedom of each matrix in a stack, whose columns are contrasts.

        They are those of the Wishart law with the mean and total variance of the estimated
        covariance. For one column, that is Satterthwaite's.
        """
        width, size = len(self._core), contrasts.shape[-1]
        cells = len(contrasts) * size * width * (self.count + width)
        parts = np.array_split(contrasts, min(cells // _CELLS_AT_ONCE, len(contrasts) - 1) + 1)
        return np.concatenate([self._df(part) for part in parts])

    def _df(self, contrasts: Floats) -> Floats:
        # Between groups g and h the scores have covariance (g = h) own[g] - loads[g]' C loads[h].
        pulls = [(adjusted @ contrasts[:, None], basis) for adjusted, basis in self._stacks]
        own = np.concatenate([pull.mT @ pull for pull, _ in pulls], axis=1)
        loads = np.concatenate([pull.mT @ basis for pull, basis in pulls], axis=1)
        shared = np.tensordot(loads, self._core, 1) @ loads.mT
        values, axes = np.linalg.eigh((own - shared).sum(axis=1))
        scale = (axes / np.sqrt(values)[:, None]).mT[:, None]
        own, shared, loads = scale @ own @ scale.mT, scale @ shared @ scale.mT, scale @ loads
        variance, size = _spread(own - shared) - _spread(shared), contrasts.shape[-1]
        columns = loads.transpose(0, 2, 1, 3)
        for column in range(size):
            products = columns[:, column, None].mT @ columns
            left = self._core @ products
            variance += np.einsum("mtab,mtba->m", left, left + self._core @ products.mT)
        return np.asarray(size * (size + 1) / variance)


def _spread(blocks: Floats) -> Floats:
    """Sum the squared entries and the squared traces of each group's block."""
    return np.asarray(
        (blocks**2).sum(axis=(1, 2, 3)) + (np.trace(blocks, axis1=2, axis2=3) ** 2).sum(axis=1)
    )
