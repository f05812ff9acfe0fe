# %% [markdown]
# # Choosing among 64 predictors
#
# `diabetes64` has ten measurements on 442 patients, with their squares and products. We set 30% of
# the patients aside before anything else. All choosing and tuning happens on the rest.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from lmsel import OSR2, best_subset, confirm, cv_step, datasets, lasso, lm, ridge, split, step

data = datasets.load("diabetes64")
train, test = split(data, (0.7, 0.3), seed=1)

# %% [markdown]
# ## Seven ways to fit
#
# Forward search charges each coefficient 2 under AIC and log n under BIC; `cv_step` lets
# cross-validation set the charge. `best_subset` proves which model has the least BIC, here among
# those with up to 7 terms, to keep this page quick. Ridge and the lasso shrink the coefficients,
# by an amount that cross-validation also sets.


# %%
def fit_all(rows):
    empty = lm("y ~ 1", rows)
    return {
        "All 64": lm("y ~ .", rows),
        "Forward AIC": step(empty, "~ .", direction="forward"),
        "Forward BIC": step(empty, "~ .", direction="forward", criterion="BIC"),
        "Forward, tuned": cv_step(empty, "~ .", seed=1),
        "Best subset": best_subset("y ~ .", rows, nvmax=7),
        "Ridge": ridge("y ~ .", rows, seed=1),
        "Lasso": lasso("y ~ .", rows, seed=1),
    }


fits = fit_all(train)
scores = pd.DataFrame(
    [(len(fit.terms), fit.r_squared, OSR2(fit, test)) for fit in fits.values()],
    index=list(fits),
    columns=["terms", "training R2", "test OSR2"],
)
print(scores.round(3))

# %% [markdown]
# OSR² is the share of the test rows' squared error that a model saves, against predicting the
# training mean. The full model fits the training rows best, as it must, and loses most on the way
# to the test rows.
#
# The tuning curve shows why the charge matters: a low one lets in terms that predict nothing.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
fits["Forward, tuned"].tuning.plot(ax=left)
fits["Lasso"].path.plot(ax=right)
left.set_title("Stepwise penalty, tuned by cross-validation")
right.set_title("Lasso path")

# %% [markdown]
# ## Valid p-values
#
# A search keeps the terms that look strong on its rows, so their p-values on those rows are too
# small. The adjusted p-values allow for that, by repeating the search. `confirm` instead refits the
# chosen terms on the test rows. Both are valid if the method was fixed beforehand; suppose that we
# had settled on AIC. By either, fewer terms pass the 5% mark. The adjusted tests are weak here,
# because among so many correlated columns a small change in the data alters the choice.

# %%
chosen = fits["Forward AIC"]
p_values = chosen.summary(adjust=True).coefficients[["naive p", "adjusted p"]].iloc[1:]
p_values["confirmed p"] = confirm(chosen, test).summary().coefficients["Pr(>|t|)"]
print(p_values.round(3))

# %% [markdown]
# ## One split is one draw
#
# With 133 test rows, OSR² is noisy. Over eight splits, a method's score moves more than the methods
# differ on average, so the ranking in the first table means little. The full model did well on
# that split, and comes last on average. The other six are too close to rank.

# %%
by_split = {1: scores["test OSR2"]}
for seed in range(2, 9):
    rows, held_out = split(data, (0.7, 0.3), seed=seed)
    by_split[seed] = {name: OSR2(fit, held_out) for name, fit in fit_all(rows).items()}
spread = pd.DataFrame(by_split)
print(spread.agg(["mean", "std", "min", "max"], axis=1).round(3))

_, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.plot(spread.to_numpy(), spread.index, ".-", color="0.7", linewidth=0.7)
ax.plot(spread.mean(axis=1), spread.index, "o")
ax.set(xlabel="Test OSR²: a grey line for each split, and their mean")
ax.invert_yaxis()

# %%
plt.show()
