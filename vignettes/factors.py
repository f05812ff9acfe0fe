# %% [markdown]
# # Factors and missing values
#
# `penguins` has text columns and gaps, as most data does. We model body mass.

# %%
import matplotlib.pyplot as plt

from lmsel import AIC, LmselError, datasets, drop1, lm, stability, step, update

data = datasets.load("penguins")
print(data.isna().sum())

# %% [markdown]
# ## Text becomes a factor
#
# The first level in sorted order is the reference, so `speciesGentoo` is a Gentoo's extra mass over
# an Adelie's of the same sex and flipper length. The summary counts the 11 incomplete rows.

# %%
fit = lm("body_mass_g ~ species + sex + flipper_length_mm", data)
print(fit.summary())
fit.plot("flipper_length_mm", by="species", at={"sex": "female"})

# %% [markdown]
# The lines are for females, and each male's point is lowered by the fitted gap between the sexes.
#
# Another reference level changes the coefficients and leaves the fit alone. To test a factor, test
# its columns together with `drop1`.

# %%
relevelled = lm("body_mass_g ~ relevel(factor(species), 'Gentoo') + sex + flipper_length_mm", data)
print(relevelled.coef.round(1), end="\n\n")
print(drop1(fit, test="F")[["Df", "F value", "Pr(>F)"]])

# %% [markdown]
# ## Compare on the same rows
#
# Dropping `sex` brings back 9 birds whose sex is unknown. AIC sums over rows, so the two values
# would not be comparable, and lmsel refuses. `addNA` keeps those birds, as a level of their own.

# %%
without_sex = update(fit, ". ~ . - sex")
try:
    AIC(fit, without_sex)
except LmselError as error:
    print(error, end="\n\n")

all_birds = update(without_sex, ". ~ . + addNA(sex)")
print(AIC(without_sex, all_birds).round(1).to_string())

# %% [markdown]
# A search fixes its rows before it starts, and says what that costs. It moves a factor as a whole,
# and admits an interaction only after both of its parts.

# %%
scope = "~ (species + island + sex + flipper_length_mm + bill_length_mm + bill_depth_mm)^2"
chosen = step(lm("body_mass_g ~ 1", data), scope, criterion="BIC")
print(chosen.path)

# %% [markdown]
# Repeating the search on subsamples shows which terms the data insists on: species, sex and flipper
# length every time, and the island never.

# %%
firmness = stability(chosen, B=50, seed=1)
firmness.plot(top=10)

# %% [markdown]
# ## New birds
#
# A row with a gap is predicted as NaN, in its place. A species that the fit never saw is an error,
# unless you ask for the average over the known ones.

# %%
birds = {
    "species": ["Gentoo", "Adelie", "Emperor"],
    "sex": ["male", None, "male"],
    "flipper_length_mm": [220, 190, 220],
}
try:
    fit.predict(birds)
except LmselError as error:
    print(error, end="\n\n")

predictions = fit.predict(birds, interval="prediction", new_levels="average")
print(predictions.round())

# %%
plt.show()
