"""Penalised fits. Every side gets the same penalties and folds, and keeps its default tolerance.

An answer is a path, with a column of coefficients for each penalty; a tuning adds its error curve.
"""

from functools import partial

import numpy as np

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import Disagreement, close
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import Isolated, Python, R

TALL, WIDE = partial(inputs.numeric, 10_000, 500), partial(inputs.numeric, 500, 10_000)
R_MATRIX = "as.matrix(d[-1]), d$y"


def standardised(d):
    X = np.asfortranarray(d.drop(columns="y"))
    centre, scale = X.mean(axis=0), X.std(axis=0)
    return (X - centre) / scale, centre, scale


def penalties(d, alpha=1):
    """Give glmnet's usual grid: 100 steps down from the least penalty that leaves out all."""
    top = np.abs(standardised(d)[0].T @ d["y"]).max() / len(d) / max(alpha, 1e-3)
    return np.geomspace(top, top * (1e-4 if d.shape[0] > d.shape[1] else 1e-2), 100)


def objective(path, d, lam, family, alpha):
    X, y = d.drop(columns="y").to_numpy(), d[["y"]].to_numpy()
    path = path.reshape(len(lam), -1).T
    eta, beta = path[0] + X @ path[1:], path[1:] * X.std(axis=0)[:, None]
    losses = {
        "gaussian": lambda: (y - eta) ** 2 / 2,
        "binomial": lambda: np.logaddexp(0, eta) - y * eta,
        "poisson": lambda: np.exp(eta) - y * eta,
    }
    penalty = (alpha * np.abs(beta) + (1 - alpha) * beta**2 / 2).sum(axis=0)
    return losses[family]().mean(axis=0) + lam * penalty


def no_worse(family, alpha):
    def check(ours, theirs, d, lam, **_):
        a, b = (objective(answer[0], d, lam, family, alpha) for answer in (ours, theirs))
        if not (a <= b + 1e-10 * np.abs(b)).all():
            raise Disagreement(f"the objective is worse by up to {((a - b) / abs(b)).max():.2g}")
        if len(theirs) > 1:
            # On wide data glmnet's error curve is 2 to 3% from the one that it gives at a tight
            # tolerance, so no closer agreement can be asked of it.
            close(0.05)(ours[1:], theirs[1:])

    return check


def python_path(solve, d, lam):
    """Standardise for a solver that does not, and give its path on the original scale."""
    X, centre, scale = standardised(d)
    y = d["y"].to_numpy()
    beta = solve(X, y - y.mean(), lam) / scale[:, None]
    return np.vstack([y.mean() - centre @ beta, beta])


def sklearn_lasso(X, y, lam):
    from sklearn.linear_model import lasso_path

    return lasso_path(X, y, alphas=lam)[1]


def skglm_lasso(X, y, lam):
    from skglm import Lasso

    return Lasso(fit_intercept=False).path(X, y, lam)[1]


PYTHON_PEERS = [
    Isolated("adelie", "3.12", {"family": "gaussian"}),  # it needs NumPy 1
    Python("sklearn", partial(python_path, sklearn_lasso)),
    Python("skglm", partial(python_path, skglm_lasso)),
]


def penalised(d, family, alpha, **options):
    if alpha in (0, 1):
        return (lmsel.lasso if alpha else lmsel.ridge)("y ~ .", d, family=family, **options)
    return lmsel.elastic_net("y ~ .", d, alpha=alpha, family=family, **options)


def path_alone(d, lam, family, alpha):
    return penalised(d, family, alpha, lam=lam, criterion="GCV").path.coefficients.T


def path_job(name, data, *, family="gaussian", alpha=1, others=(), target=2):
    code = f"coef(glmnet({R_MATRIX}, '{family}', alpha = {alpha}, lambda = lam))"
    return Speed(
        name,
        data,
        partial(path_alone, family=family, alpha=alpha),
        [R(code, "glmnet"), *others],
        given={"lam": partial(penalties, alpha=alpha)},
        check=no_worse(family, alpha),
        target=target,
    )


def tuning_job(name, data, *, family="gaussian", alpha=1, target=2):
    def ours(d, lam, folds):
        loss = "squared" if family == "gaussian" else "deviance"
        fit = penalised(d, family, alpha, lam=lam, folds=folds, loss=loss)
        return fit.path.coefficients.T, fit.tuning.table["error"]

    code = f"""tuned <- cv.glmnet({R_MATRIX}, family = '{family}', alpha = {alpha},
                                  lambda = lam, foldid = folds)
    list(coef(tuned$glmnet.fit), tuned$cvm)"""
    return Speed(
        name,
        data,
        ours,
        [R(code, "glmnet")],
        given={"lam": partial(penalties, alpha=alpha), "folds": inputs.ten_folds},
        check=no_worse(family, alpha),
        target=target,
    )


def unit_response(data):
    """Gaussian glmnet divides a ridge penalty by the response's spread, so make that 1."""
    return lambda: data().assign(y=lambda d: d["y"] / d["y"].std(ddof=0))


JOBS = [
    path_job("lasso/path-10000x500", TALL, others=PYTHON_PEERS, target=3),
    path_job("lasso/path-500x10000", WIDE, others=PYTHON_PEERS, target=1),
    tuning_job("lasso/10-fold-500x10000", WIDE),
    tuning_job("lasso/10-fold-logistic-spam", inputs.spam, family="binomial", target=3),
    path_job("lasso/path-diabetes64", inputs.diabetes64),
    *(
        tuning_job(f"{name}/10-fold-{shape}", unit_response(inputs.shapes()[shape]), alpha=alpha)
        for name, alpha in {"lasso": 1, "elastic_net": 0.5, "ridge": 0}.items()
        for shape in ("small", "tall", "wide")
    ),
    *(
        tuning_job(f"lasso/10-fold-{family}-{shape}", inputs.shapes(family)[shape], family=family)
        for family in ("binomial", "poisson")
        for shape in ("small", "wide")
    ),
    # glmnet penalises a factor column by column, so only the least error can be compared.
    Speed(
        "lasso/10-fold-factors",
        inputs.shapes()["factors"],
        lambda d, folds: lmsel.lasso("y ~ .", d, folds=folds).tuning.table["error"].min(),
        [R("min(cv.glmnet(model.matrix(y ~ ., d)[, -1], d$y, foldid = folds)$cvm)", "glmnet")],
        given={"folds": inputs.ten_folds},
        check=close(0.02),
    ),
    Speed(
        "bridge/q-1.5-wide",
        inputs.shapes()["wide"],
        lambda d: lmsel.bridge("y ~ .", d, q=1.5, lam=0.1).coef.iloc[1:],
        [
            R("""n <- nrow(d); X <- scale(d[-1]) * sqrt(n / (n - 1))
            G <- crossprod(X) / n; g <- drop(crossprod(X, d$y)) / n
            value <- function(b) sum(b * (G %*% b / 2 - g)) + 0.1 * sum(abs(b)^1.5) / 1.5
            slope <- function(b) G %*% b - g + 0.1 * sign(b) * sqrt(abs(b))
            best <- optim(0 * g, value, slope, method = 'L-BFGS-B', control = list(factr = 1e5))
            best$par / attr(X, 'scaled:scale') * sqrt(n / (n - 1))""")
        ],
        check=close(1e-3),
    ),
]
