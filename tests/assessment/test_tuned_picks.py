from numpy.testing import assert_allclose

from lmsel import cv_glm, cv_step, datasets, lm


def test_a_pick_from_a_tuned_path_repeats_the_tuning():
    fit = cv_step(lm("y ~ 1", datasets.load("diabetes")[:120]), "~ .", K=3, seed=1)
    picked, whole = (cv_glm(each, K=4, seed=2) for each in (fit.path.best(), fit))
    assert_allclose(picked.predictions, whole.predictions)
