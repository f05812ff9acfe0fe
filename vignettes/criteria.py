# %% [markdown]
# # The criteria side by side
#
# In `cholesterol`, 164 men were given a drug. How does the fall in cholesterol depend on how much
# of it they took? There is no known signal and no second sample, so the error on new men has to be
# estimated from these.

# %%
import matplotlib.pyplot as plt
import pandas as pd

from lmsel import compare, datasets, lm, nested_cv

data = datasets.load("cholesterol")
fits = {p: lm(f"cholesterol.decrease ~ poly(compliance, {p - 1})", data) for p in range(2, 11)}

# %% [markdown]
# ## Estimates of the squared error
#
# `LOOCV` leaves out each man in turn, and costs a single fit. `GCV` gives every man the average
# leverage. `Cp` adds the optimism to the training error. `CV` leaves out a tenth at a time. All
# four choose the cubic, which has 4 coefficients.

# %%
errors = compare(fits, criteria=["LOOCV", "GCV", "Cp", "CV"], seed=1)
print(errors)
errors.plot(["LOOCV", "GCV", "Cp"])

# %% [markdown]
# ## Penalised likelihoods
#
# AIC charges 2 for a parameter, and AICc a little more. BIC charges log n, here 5.1, which is
# enough to make it choose the straight line. The Akaike weights share out the evidence: by AIC,
# even the winner gets only about a third.

# %%
likelihoods = compare(fits, criteria=["AIC", "AICc", "BIC"])
print(likelihoods.table[["AIC", "AICc", "BIC", "weight_AIC", "weight_BIC"]].round(2))
likelihoods.plot(["AIC", "AICc", "BIC"])

# %% [markdown]
# ## How firm is the choice?
#
# Not very. Drawing the ten folds again sometimes changes the winner. And the rule that takes the
# simplest model within one standard error of the best takes the line.

# %%
winners = pd.Series([compare(fits, criteria="CV", seed=seed).picks["CV"] for seed in range(20)])
print(winners.value_counts().rename_axis("coefficients"))
simplest = compare(fits, criteria="CV", rule="1se", seed=1).best()
print(simplest.formula)

# %% [markdown]
# The criteria can disagree because little is at stake: the line and the cubic part mainly at the
# ends, where there are few men.

# %%
_, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, criterion in zip(axes, ("BIC", "AIC"), strict=True):
    best = likelihoods.best(criterion)
    best.plot("compliance", ax=ax)
    ax.set_title(f"Chosen by {criterion}", loc="left")

# %% [markdown]
# ## An interval for the error
#
# The usual standard error of cross-validation treats the 164 losses as independent, though each
# man helps to predict the others. `nested_cv` allows for that, and its interval is wider.

# %%
interval = nested_cv(fits[4], repeats=20, seed=1)
print(interval)

# %%
plt.show()
