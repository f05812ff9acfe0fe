# %% [markdown]
# # Logistic models and their losses
#
# In `nodal`, prostate cancer had reached the lymph nodes in 20 of 53 patients. Five signs, each
# present or absent, could be read before surgery. Which are worth using?

# %%
import matplotlib.pyplot as plt
import numpy as np

from lmsel import bayes_rate, compare, confint, cv_glm, datasets, glm, step

data = datasets.load("nodal")
full = glm("r ~ .", data, "binomial")
print(full.summary())

# %% [markdown]
# ## Two losses
#
# Misclassification asks only whether a probability fell on the right side of one half. Deviance,
# -2 log of the probability given to what happened, also asks how sure the model was.
#
# We add the signs one at a time, and leave out each patient in turn. Both losses prefer three
# signs, which with the intercept make 4 degrees of freedom. Misclassification moves in jumps of
# 1/53, and its curve is the more ragged.

# %%
signs = ["xray", "stage", "acid", "grade", "aged"]
fits = {
    count: glm(f"r ~ {' + '.join(['1', *signs[:count]])}", data, "binomial") for count in range(6)
}
by_loss = {
    loss: compare(fits, criteria="CV", K=len(data), loss=loss)
    for loss in ("deviance", "misclassification")
}
_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, comparison in zip(axes, by_loss.values(), strict=True):
    comparison.plot(ax=ax)
    print(comparison, end="\n\n")

# %% [markdown]
# ## The search is part of the model
#
# That order of signs came from these same patients, which flatters the curves. Backward search by
# AIC finds the same three. `cv_glm` repeats the search without each patient, and both losses come
# out higher than for the three signs taken as given.

# %%
chosen = step(full)
print(chosen.formula)
honest = {loss: cv_glm(chosen, loss=loss).estimate for loss in by_loss}
flattering = {loss: cv_glm(chosen, loss=loss, reselect=False).estimate for loss in by_loss}
for loss in by_loss:
    print(f"{loss}: {honest[loss]:.3f} with the search, {flattering[loss]:.3f} without")

# %% [markdown]
# ## Probabilities, and the floor on errors
#
# As in R, `predict` gives log odds unless you ask for the response. Each of the three signs
# multiplies the odds by about 5 to 7. The intervals are wide, even before allowing for the search.

# %%
patients = {"stage": [0, 1, 1], "xray": [0, 0, 1], "acid": [0, 0, 1]}
print(chosen.predict(patients, type="response").round(2))
odds = np.exp(confint(fits[3]).assign(ratio=fits[3].coef)).iloc[1:]
print(odds.round(1))

# %% [markdown]
# If these probabilities were the true ones, the best possible rule would still be wrong whenever
# the less likely outcome came up. That floor is the Bayes rate. It bounds the expected error, so a
# rate measured on 53 patients can fall below it, as those above do.

# %%
floor = bayes_rate(chosen.fitted)
print(f"Bayes rate under the fitted probabilities: {floor:.3f}")

# %%
plt.show()
