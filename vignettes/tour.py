# %% [markdown]
# # A quick tour
#
# Three questions on real data: how flexible a curve should be, which of 64 predictors to keep,
# and how well a classifier will do.

# %%
from lmsel import compare, cv_glm, datasets, glm, lm, step

# %% [markdown]
# ## Which polynomial?
#
# Four criteria choose the cubic, with 4 coefficients. BIC charges more for each one, and chooses
# the straight line.

# %%
cholesterol = datasets.load("cholesterol")
fits = {
    f"{degree + 1} coefficients": lm(
        f"cholesterol.decrease ~ poly(compliance, {degree})", cholesterol
    )
    for degree in range(1, 8)
}
print(compare(fits, criteria=["LOOCV", "GCV", "AIC", "AICc", "BIC"]), end="\n\n")

# %% [markdown]
# ## Which predictors?
#
# A forward search by BIC keeps 7 of the 64.

# %%
diabetes = datasets.load("diabetes64")
chosen = step(lm("y ~ 1", diabetes), "~ .", direction="forward", criterion="BIC")
print(chosen.path, chosen.summary(), sep="\n\n", end="\n\n")

# %% [markdown]
# Cross-validation repeats the whole search in each fold. Scoring only the final formula looks
# better, but those terms were picked with the held-out rows in view.

# %%
print("The whole search:  ", cv_glm(chosen, K=10, seed=1))
print("The formula alone: ", cv_glm(chosen, K=10, seed=1, reselect=False), end="\n\n")

# %% [markdown]
# ## How good a classifier?

# %%
logistic = glm("r ~ stage + xray + acid", datasets.load("nodal"), "binomial")
for loss in ("deviance", "misclassification"):
    print(cv_glm(logistic, loss=loss))
