# %% [markdown]
# # Overfitting, bias and variance
#
# `yesterday` is simulated, so we know what real data never tells us: the signal `f`, and that the
# noise has standard deviation 0.01. It holds two readings at the same 30 points. We fit to
# yesterday's and are judged on tomorrow's.

# %%
import matplotlib.pyplot as plt
import numpy as np

from lmsel import Cp, bias_variance, compare, datasets, lagrange, lm, model_matrix, optimism

SIGMA = 0.01
data = datasets.load("yesterday")
yesterday = data.assign(y=data["y.yesterday"])
tomorrow = data.assign(y=data["y.tomorrow"])

# One polynomial for each number of coefficients, p.
fits = {p: lm(f"y ~ poly(x, {p - 1})", yesterday) for p in range(2, 21)}

# %% [markdown]
# ## Too stiff, about right, too supple
#
# With 3 coefficients the curve cannot turn fast enough. With 18 it bends towards single points.

# %%
_, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, p in zip(axes, (3, 6, 18), strict=True):
    fits[p].plot("x", interval=None, ax=ax)
    ax.plot(data["x"], data["f"], "k--", linewidth=1, label="True signal")
    ax.set(title=f"{p} coefficients", ylim=(0.38, 0.58))
axes[0].legend(frameon=False)

# %% [markdown]
# Yesterday's error, `MSE`, falls with every coefficient, so it cannot choose among them.
# Tomorrow's, `holdout`, is least at 6.

# %%
errors = compare(fits, criteria=["holdout", "MSE"], newdata=tomorrow)
errors.plot(["holdout", "MSE"])
print(errors.picks)

# %% [markdown]
# ## A perfect fit
#
# Thirty coefficients pass through all 30 points, and `lagrange` gives that curve directly. It has
# no error yesterday. Between the outer points it is wrong by thousands, where the noise is 0.01.

# %%
interpolant = lagrange(data["x"], yesterday["y"])
grid = np.linspace(0.5, 3, 2000)
print(f"Largest residual: {np.abs(interpolant(data['x']) - yesterday['y']).max():.1g}")
print(f"Range of the curve: {interpolant(grid).min():.0f} to {interpolant(grid).max():.0f}")

_, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.plot(grid, interpolant(grid))
ax.plot(data["x"], yesterday["y"], "k.")
ax.set(xlabel="x", ylabel="y", ylim=(0.3, 0.7))

# %% [markdown]
# ## Raw and orthogonal polynomials
#
# The powers x, x², x³, ... and the orthogonal columns of `poly` span the same curves. But high
# powers look so much alike that their matrix is nearly singular. At degree 5 the two fits agree to
# rounding error. At degree 20 some powers can no longer be told from the others, and are dropped
# as aliased. Leave `raw=TRUE` for when you want to read the coefficients.

# %%
gaps = {}
for degree in (5, 10, 20):
    raw = lm(f"y ~ poly(x, {degree}, raw=TRUE)", yesterday)
    orthogonal = lm(f"y ~ poly(x, {degree})", yesterday)
    gaps[degree] = (raw.fitted - orthogonal.fitted).abs().max()
    conditions = [np.linalg.cond(model_matrix(fit)) for fit in (raw, orthogonal)]
    print(
        f"degree {degree:2}: condition {conditions[0]:.0e} against {conditions[1]:.1f}, "
        f"rank {raw.rank} against {orthogonal.rank}, fits differ by {gaps[degree]:.0e}"
    )

# %% [markdown]
# ## Bias and variance
#
# Tomorrow's expected error has three parts. The noise, σ², is beyond any model. The squared bias
# is how far the average fit lies from the signal, and shrinks as p grows. The variance is how much
# the fit moves with yesterday's noise, and is σ²p/n. The last two have their least sum at 6.

# %%
parts = bias_variance(fits, "f", sigma=SIGMA)
parts.plot()
print(parts.to_frame().loc[4:8, ["bias2", "variance", "reducible", "error"]])

# %% [markdown]
# ## Optimism
#
# A fit is pulled towards the noise in its own rows, so its training error is too low, on average
# by 2σ²p/n. Adding that back gives Mallows' Cp, which needs neither the signal nor tomorrow's
# data. Here it also chooses 6.

# %%
for p in (3, 6, 18):
    fit = fits[p]
    print(
        f"p = {p:2}: training {fit.deviance / fit.nobs:.2e} + optimism "
        f"{optimism(fit, SIGMA**2):.2e} = Cp {Cp(fit, SIGMA**2):.2e}"
    )
by_cp = compare(fits, criteria="Cp", sigma2=SIGMA**2)
print(by_cp.best().formula)

# %%
plt.show()
