"""Dask frames on a real cluster give the answers of the same rows in memory."""

import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

import lmsel
from lmsel import LmselError, LmselWarning, cv_glm, glm, lm, step
from lmsel.dask import table
from lmsel.dask.filters import shuffle

N = 600
CUTS = (0, 1, 130, 130, 400)  # an empty partition at the start and in the middle, and a lone row


def simulated():
    random = np.random.default_rng(8)
    data = pd.DataFrame(random.normal(size=(N, 4)), columns=["x", "z", "u", "v"])
    data["x"] += np.linspace(0, 2, N)  # so that no partition is like the whole
    data["g"] = random.choice(["b", "c", "d"], N)
    data.loc[450:520, "g"] = "a"  # the reference level is in the last partition only
    data["k"] = random.choice([2, 10, 33], N)
    data["w"] = random.choice([0, 0.5, 1, 3], N, p=[0.05, 0.3, 0.35, 0.3])
    data["fold"] = random.integers(8, 12, N)
    signal = 0.5 * data.x - 0.4 * data.z + 0.6 * (data.g == "c")
    data["y"] = signal + random.normal(size=N)
    data["count"] = random.poisson(np.exp(signal / 2))
    data["sick"] = np.where(signal + random.logistic(size=N) > 0.5, "yes", "no")
    data.loc[0, "sick"] = "no"
    for column in ("x", "g", "y", "u"):
        data.loc[random.choice(np.arange(1, N), 9), column] = None
    return data


DATA = simulated()


def partitioned(data, cuts=CUTS):
    edges = zip((0, *cuts), (*cuts, len(data)), strict=True)
    return dd.from_map(lambda edge: data.iloc[slice(*edge)], list(edges), meta=data.iloc[:0])


FRAME = partitioned(DATA)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # else it takes port 8787
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    # A client in the configuration could not be pickled for a restarted worker.
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


@pytest.fixture
def in_process():
    """Many small cases go through the same graphs, without the round trips."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def passes(monkeypatch):
    made, original = [], table._sum_over
    monkeypatch.setattr(table, "_sum_over", lambda *a: made.append(len(a[1])) or original(*a))
    return made


def close(ours, theirs):
    if isinstance(theirs, pd.Series | pd.DataFrame):
        ours = ours.compute() if dask.is_dask_collection(ours) else ours
        assert all(a.tolist() == b.tolist() for a, b in zip(ours.axes, theirs.axes, strict=True))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-11)


def same_fit(ours, theirs):
    assert (ours.formula, ours.nobs) == (theirs.formula, theirs.nobs)
    assert ours.design.rows.incomplete == theirs.design.rows.incomplete
    close(ours.coef, theirs.coef)
    close(ours.deviance, theirs.deviance)


def both(call):
    """Give a call's result on the Dask frame and in memory, which must warn alike."""
    results, messages = [], []
    for data in (FRAME, DATA):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", LmselWarning)
            results.append(call(data))
        messages.append([str(w.message) for w in caught if w.category is LmselWarning])
    assert messages[0] == messages[1]
    return results


def same_validation(ours, theirs):
    close([ours.estimate, ours.se, *ours.delta], [theirs.estimate, theirs.se, *theirs.delta])
    close(ours.fold_errors, theirs.fold_errors)


@pytest.mark.usefixtures("cluster")
class TestOnACluster:
    def test_lm_and_its_criteria_take_two_passes(self, passes):
        ours, theirs = both(lambda d: lm("y ~ poly(x, 3) * g + scale(z)", d, weights="w"))
        same_fit(ours, theirs)
        close(ours.se, theirs.se)
        for name in ("AIC", "BIC", "AICc", "Cp", "RCp", "GCV"):
            close(getattr(lmsel, name)(ours), getattr(lmsel, name)(theirs))
        assert len(passes) == 2
        close(lmsel.LOOCV(ours), lmsel.LOOCV(theirs))

    def test_per_row_results_are_lazy(self, passes):
        ours, theirs = both(lambda d: lm("y ~ poly(x, 2) + g", d, weights="w"))
        options = {"interval": "prediction", "se_fit": True}
        results = [
            (ours.fitted, theirs.fitted),
            (ours.residuals, theirs.residuals),
            (ours.leverages, theirs.leverages),
            (ours.predict(**options), theirs.predict(**options)),
            (ours.predict(FRAME), theirs.predict(DATA)),
            (theirs.predict(FRAME, **options), theirs.predict(DATA, **options)),
        ]
        assert len(passes) == 2
        for lazy, expected in results:
            assert dask.is_dask_collection(lazy)
            close(lazy, expected.reindex(DATA.index))
        close(ours.predict(DATA[:9]), theirs.predict(DATA[:9]))

    def test_glm(self):
        ours, theirs = both(lambda d: glm("sick ~ x + z + g", d, "binomial"))
        same_fit(ours, theirs)
        close(ours.se, theirs.se)
        close(lmsel.AIC(ours), lmsel.AIC(theirs))

    def test_a_gaussian_search_reads_nothing_and_its_validation_once(self, passes):
        start, expected = both(lambda d: lm("y ~ poly(x, 2) + z * g + u + v", d, weights="w"))
        ours, theirs = step(start), step(expected)
        same_fit(ours, theirs)
        close(ours.path.table["AIC"], theirs.path.table["AIC"])
        assert len(passes) == 2
        result, reference = (cv_glm(fit, folds="fold") for fit in (ours, theirs))
        close(result.delta, reference.delta)
        assert len(passes) == 3
        same_validation(result, reference)
        for name in ("losses", "predictions", "folds"):
            close(getattr(result, name).astype(float), getattr(reference, name).reindex(DATA.index))

    @pytest.mark.parametrize("name", ["lasso", "ridge"])
    def test_tuned_penalties_take_two_passes(self, name, passes):
        tune = getattr(lmsel, name)
        ours, theirs = both(lambda d: tune("y ~ x + z + g + u + v", d, folds="fold"))
        close(ours.coef, theirs.coef)
        close(ours.tuning.table["error"], theirs.tuning.table["error"])
        assert len(passes) == 2 + (ours.nobs > ours.as_searched.nobs)

    def test_cv_step(self, passes):
        ours, theirs = both(
            lambda d: lmsel.cv_step(lm("y ~ 1", d), "~ poly(x, 2) + z + g + u + v", folds="fold")
        )
        same_fit(ours, theirs)
        close(ours.tuning.table["error"], theirs.tuning.table["error"])
        # Two for lm, one for the scope's variables, one for the folds, two for the regained rows.
        assert ours.nobs > ours.as_searched.nobs
        assert len(passes) == 6

    def test_subsets(self, passes):
        formula = "y ~ x + z + g + u + v"
        ours, theirs = both(lambda d: lmsel.regsubsets(formula, d).table)
        assert ours["terms"].tolist() == theirs["terms"].tolist()
        close(ours["rss"], theirs["rss"])
        assert len(passes) == 2
        same_fit(*both(lambda d: lmsel.best_subset(formula, d, criterion="cv", folds="fold")))
        assert len(passes) == 6  # the last two are for the regained rows

    def test_parquet_with_categories_that_differ_by_file(self, tmp_path):
        data = DATA.sort_values("g", kind="stable", ignore_index=True)
        for number, start in enumerate(range(0, N, 100)):
            part = data[start : start + 100].astype({"g": "category"})
            part.to_parquet(tmp_path / f"part.{number}.parquet", index=True)
        frame = dd.read_parquet(tmp_path)
        fit = lm("y ~ g + z", frame)
        same_fit(fit, lm("y ~ g + z", data))
        # Dask would join files for so few columns, and the rows must keep their folds regardless.
        result = cv_glm(fit, K=3, seed=1)
        close(result.losses.mean().compute(), result.estimate)
        with pytest.raises(LmselError, match="categorize"):
            lm("y ~ as.numeric(g)", frame)

    def test_results_line_up_with_files_that_are_each_numbered_from_0(self, tmp_path):
        data = DATA.assign(x=DATA.x.mask(DATA.index < 100))  # no row of the first file is used
        for number, start in enumerate(range(0, N, 100)):
            data[start : start + 100].to_parquet(tmp_path / f"{number}.parquet", index=False)
        frame = dd.read_parquet(tmp_path)
        ours, theirs = (lm("y ~ x + z + v + w + g", rows, weights="k") for rows in (frame, data))
        residuals = theirs.residuals.reindex(data.index).to_numpy()
        close((frame.y - ours.fitted).compute(), residuals)
        close((frame.y - ours.predict(frame)).compute(), residuals)
        close(frame.assign(e=ours.residuals)[["z", "e"]].compute().e, residuals)
        for options in ({"K": 3, "seed": 1}, {"folds": "fold"}):
            result = cv_glm(ours, **options)
            close(((frame.y - result.predictions) ** 2).compute(), result.losses.compute().array)
        few = dd.read_parquet(tmp_path, columns=["y", "x"])
        with pytest.raises(LmselError, match="would not line up"):
            few.assign(p=cv_glm(lm("y ~ x", few), K=3).predictions)
        for options in ({}, {"weights": "k + fold"}):
            bands = theirs.predict(frame, interval="prediction", **options).compute()
            close(bands, theirs.predict(data, interval="prediction", **options).to_numpy())

    def test_compare_by_cross_validation(self):
        ours, theirs = both(
            lambda d: lmsel.compare([lm("y ~ z", d), lm("y ~ z + v", d)], folds="fold").table
        )
        close(ours[["CV", "CV_se"]], theirs[["CV", "CV_se"]])

    def test_resampling_in_memory_through_joblib(self, client):
        fit = step(lm("y ~ x + z + u + v", DATA))
        with joblib.parallel_config(backend="dask", client=client):
            result = cv_glm(fit, K=4, seed=1, n_jobs=2)
            places = cv_glm(fit, K=4, seed=1, n_jobs=2, loss=lambda y, mu: y * 0 + os.getpid())
        assert result.estimate == cv_glm(fit, K=4, seed=1).estimate
        workers = set(client.run(os.getpid).values())
        assert set(np.round(places._losses_on_all_rows() / fit.as_searched.nobs)) <= workers

    def test_a_worker_that_dies_during_a_fit_changes_nothing(self, client, tmp_path):
        tester, fuse = os.getpid(), tmp_path / "fuse"

        def read(start):
            if start == 400 and os.getpid() != tester:
                try:
                    fuse.unlink()
                except FileNotFoundError:
                    pass
                else:
                    os._exit(1)
            return DATA.iloc[start : start + 100]

        frame = dd.from_map(read, range(0, N, 100), meta=DATA.iloc[:0])
        start = lm("y ~ poly(x, 2) + g + v", frame)
        before, workers = cv_glm(start, K=3, seed=1), set(client.run(os.getpid).values())
        fuse.touch()
        again = lm("y ~ poly(x, 2) + g + v", frame)
        assert not fuse.exists()
        assert again.coef.equals(start.coef)
        assert cv_glm(again, K=3, seed=1).estimate == before.estimate
        client.wait_for_workers(2, timeout=60)
        assert workers - set(client.run(os.getpid).values())


@pytest.mark.usefixtures("in_process")
class TestEquality:
    @pytest.mark.parametrize(
        ("formula", "reads"),
        [
            ("y ~ 0 + g + x + offset(z)", 2),
            ("y ~ factor(k) + relevel(g, 'c') + ordered(fold) + I(z > 0)", 2),
            ("y ~ poly(x, z, degree = 2) + poly(u, 2, raw = TRUE) + poly(k, 2)", 2),
            ("scale(y) ~ scale(x, center = FALSE) + center(z) + scale(cbind(u, v))", 2),
            ("y ~ bs(x, knots = c(0, 1)) + ns(z, knots = 0) + cut(u, c(-1, 0, 1, 9))", 2),
            ("y ~ addNA(g) + ifelse(x > 3, 'high', 'low') + log(v + 2)", 2),
            ("y ~ cut(x, 3) + factor(k, labels = c('p', 'q', 'r')) + I(z - mean(z))", 3),
            ("y ~ I((x - min(x)) / sd(x)) + poly(scale(z), 2) + I(u * sum(k) / var(k))", 4),
        ],
    )
    def test_transforms(self, formula, reads, passes):
        same_fit(*both(lambda d: lm(formula, d, weights="w", subset="v < 2")))
        assert len(passes) == reads

    @settings(max_examples=12)
    @given(st.lists(st.integers(0, N), max_size=10).map(sorted))
    def test_any_partitioning(self, cuts):
        formula = "y ~ poly(x, 4) + g * z"
        ours = lm(formula, partitioned(DATA, cuts), contrasts="sum")
        same_fit(ours, lm(formula, DATA, contrasts="sum"))

    def test_large_means_aliasing_and_a_constant_response(self):
        data = DATA.assign(far=DATA.v + 1e9, twice=2 * DATA.z, flat=0.1)
        frame = partitioned(data)
        same_fit(lm("y ~ far + z + twice", frame), lm("y ~ far + z + twice", data))
        with pytest.warns(LmselWarning, match="constant"):
            assert lm("flat ~ z", frame).coef["z"] == 0

    @pytest.mark.parametrize(
        ("formula", "family"),
        [
            ("count ~ x + offset(z / 9)", "quasipoisson"),
            ("cbind(count, k - 2) ~ z", lmsel.binomial("probit")),
            ("I(g == 'a' | z > 1) ~ g", "binomial"),  # separated
        ],
    )
    def test_families(self, formula, family):
        ours, theirs = both(lambda d: glm(formula, d, family))
        assert ours.nobs == theirs.nobs
        close(ours.null_deviance, theirs.null_deviance)
        if not theirs.cautions:
            same_fit(ours, theirs)
            close(ours.se, theirs.se)

    def test_a_large_glm_starts_from_a_few_of_its_rows(self, passes):
        random = np.random.default_rng(0)
        data = pd.DataFrame({"x": random.normal(size=170_000)})
        data["y"] = data.x + random.logistic(size=len(data)) > 0
        ours = glm("y ~ x", dd.from_pandas(data, npartitions=3), "binomial")
        same_fit(ours, glm("y ~ x", data, "binomial"))
        assert len(passes) <= ours.iterations + 4

    def test_a_glm_search_fits_its_candidates_in_the_same_passes(self, passes):
        ours, theirs = both(lambda d: step(glm("count ~ x + z + u + v", d, "poisson")))
        same_fit(ours, theirs)
        assert max(passes) == 4

    def test_glm_folds_share_their_passes(self, passes):
        fits = both(lambda d: glm("sick ~ x + z", d, "binomial"))
        passes.clear()
        ours, theirs = (cv_glm(fit, folds="fold", loss="deviance") for fit in fits)
        assert max(passes) == 4 and passes.count(1) <= 2 and len(passes) <= 8
        same_validation(ours, theirs)

    def test_folds_learn_their_own_transforms_and_levels(self):
        formula = "y ~ ns(x, knots = 1) + cut(z, 3) + g"
        same_validation(*both(lambda d: cv_glm(lm(formula, d), folds="g", loss="absolute")))
        same_validation(*both(lambda d: cv_glm(lm("y ~ x + g", d), folds="g")))

    def test_validation_of_a_tuned_fit(self):
        def validate(data):
            return cv_glm(lmsel.lasso("y ~ poly(x, 2) + z", data, folds="fold"), folds="k")

        close(*(result.estimate for result in both(validate)))

    def test_update_comparison_and_summary(self):
        def compare(data):
            fit = lm("y ~ z", data)
            larger = lmsel.update(fit, ". ~ . + factor(k)")
            return lmsel.AIC(fit, larger), larger.summary().coefficients, lmsel.anova(fit, larger)

        for ours, theirs in zip(*both(compare), strict=True):
            close(ours, theirs)
        assert "factor(k)10" in str(lm("y ~ factor(k)", FRAME).summary())
        assert len(lmsel.AIC(lm("y ~ z", FRAME), lm("y ~ v", DATA))) == 2
        with pytest.raises(LmselError, match="differ in their response"):
            lmsel.AIC(lm("z ~ 1", FRAME), lm("v ~ 1", FRAME))

    def test_a_fit_survives_pickling(self):
        fit = lm("y ~ poly(x, 2) + g", dd.from_pandas(DATA, npartitions=2))
        close(pickle.loads(pickle.dumps(fit)).fitted, fit.fitted.compute())


@pytest.mark.usefixtures("in_process")
class TestRandomFolds:
    @given(st.integers(1, 3000), st.integers(0, 99))
    def test_shuffle_is_a_permutation(self, count, seed):
        assert sorted(shuffle(np.arange(count), count, seed)) == list(range(count))

    def test_neighbouring_rows_get_independent_folds(self):
        folds = shuffle(np.arange(250_000), 250_000, 1) % 10
        for lag in (1, 10, 500):
            pairs = np.bincount(10 * folds[lag:] + folds[:-lag])
            assert ((pairs - pairs.mean()) ** 2 / pairs.mean()).sum() < 140  # 81 degrees of freedom

    def test_they_are_balanced_and_do_not_depend_on_the_partitioning(self):
        ours, again, other = (
            cv_glm(lm("y ~ x + z", partitioned(DATA, cuts)), K=7, seed=seed)
            for cuts, seed in ((CUTS, 1), ((300,), 1), ((300,), 2))
        )
        folds = ours.folds.compute()
        assert np.ptp(folds.value_counts()) <= 1 and folds.nunique() == 7
        assert folds.equals(again.folds.compute()) and not folds.equals(other.folds.compute())
        same_validation(ours, cv_glm(lm("y ~ x + z", DATA), folds=folds))

    @pytest.mark.parametrize("data", [DATA, DATA.sample(frac=1, random_state=0)])
    def test_results_line_up_with_a_frame_after_set_index(self, data, tmp_path):
        for number, start in enumerate(range(0, N, 100)):
            data[start : start + 100].reset_index().to_parquet(tmp_path / f"{number}.parquet")
        frame = dd.read_parquet(tmp_path).set_index("index")
        result = cv_glm(lm("y ~ x", frame), K=3, seed=1)
        close(((frame.y - result.predictions) ** 2).mean().compute(), result.estimate)

    def test_defaults_of_folds_and_of_comparisons(self):
        fits = [lm("y ~ x", FRAME), lm("y ~ x + z", FRAME)]
        small, large = map(cv_glm, fits)
        assert len(small.fold_errors) == 10 and "K is 10 by default" in str(small)
        result = lmsel.compare(fits, criteria="CV", rule="1se", seed=0)
        by_fold = (small.fold_errors - large.fold_errors).sem()
        assert result.table["CV_paired_se"].max() == pytest.approx(by_fold, rel=0.05)
        assert "could not be repeated" in str(result)

    def test_repeats(self):
        ours = cv_glm(lm("y ~ x", FRAME), K=3, repeats=2, seed=1)
        folds, fit = ours.folds.compute(), lm("y ~ x", DATA)
        close(ours.estimate, np.mean([cv_glm(fit, folds=folds[r]).estimate for r in range(2)]))
        assert not folds[0].equals(folds[1])


@pytest.mark.usefixtures("in_process")
class TestRefusals:
    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda: lm("y ~ bs(x, df = 5)", FRAME), r"knots = c\("),
            (lambda: lm("y ~ I(x > median(x))", FRAME), "Exact quantiles"),
            (lambda: lm("y ~ f(x)", FRAME, env={"f": lambda x: x - np.nanmax(x)}), "other rows"),
            (lambda: lm("y ~ x", FRAME, subset="z > mean(z)"), "subset cannot depend"),
            (lambda: lm("y ~ x", FRAME, weights=FRAME.w), "column's name"),
            (lambda: lm("y ~ cuont", FRAME), "Did you mean 'count'"),
            (lambda: lm("y ~ x", FRAME.x), "Dask DataFrame"),
            (lambda: lm("y ~ x", FRAME[FRAME.z > 99]), "no rows"),
            (lambda: lm("y ~ x", FRAME, subset="is.na(x)"), r"missing in x \(9\)"),
            (lambda: lm("y ~ log(count)", FRAME), "infinite in row"),
            (lambda: lm("y ~ g", FRAME, subset="g == 'a'"), "only the level"),
            (lambda: lm("y ~ k", FRAME.assign(k=FRAME.z.astype(str))), "read as text"),
            (lambda: glm("count ~ x", FRAME, "binomial"), "between 0 and 1"),
            (lambda: glm("g ~ x", FRAME, "binomial"), "two classes"),
        ],
    )
    def test_fitting(self, call, message):
        with pytest.raises(LmselError, match=message):
            call()

    def test_nothing_collects_the_frame(self):
        fit = lm("y ~ z", FRAME)
        for call in (
            fit.hat_matrix,
            fit.plot,
            lambda: lmsel.model_matrix(fit),
            lambda: lmsel.model_matrix(lm("y ~ z", DATA), FRAME),
            lambda: lmsel.simulate(fit),
            lambda: lmsel.dfbetas(fit),
            lambda: lmsel.lasso("sick ~ z + v", FRAME, family="binomial", lam=0.1),
        ):
            with pytest.raises(LmselError, match="never collected"):
                call()

    def test_folds(self):
        fit = lm("y ~ z", FRAME)
        for options, message in [
            ({"K": 300}, "at most 200"),
            ({"folds": "v"}, "at most 200"),
            ({"folds": "g"}, "missing in row"),
            ({"folds": "z > 99"}, "at least two"),
            ({"folds": "z > mean(z)"}, "cannot depend"),
            ({"folds": DATA.fold}, "column's name"),
            ({"K": 3, "stratify": "k"}, "as the folds"),
            ({"K": 3, "groups": "g"}, "groups is missing in row"),
            ({"K": 3, "groups": "z > mean(z)"}, "cannot depend"),
            ({"K": 3, "time": "z"}, "time needs the rows in memory"),
        ]:
            with pytest.raises(LmselError, match=message):
                cv_glm(fit, **options)

    def test_an_error_in_one_fold_reaches_the_caller(self):
        with pytest.raises(LmselError, match=r"In a training set.*distinct values"):
            cv_glm(lm("y ~ 0 + poly(k, 2)", FRAME), folds="k")


def reordered(column):
    return column.sample(frac=1, random_state=0).to_numpy()


@pytest.mark.usefixtures("in_process")
class TestAFrameThatChanges:
    @staticmethod
    def written(data, folder):
        for number, start in enumerate(range(0, N, 200)):
            data[start : start + 200].to_csv(folder / f"{number}.csv", index=False)
        return dd.from_map(pd.read_csv, sorted(folder.glob("*.csv")))

    @pytest.mark.parametrize(
        ("changed", "column"),
        [
            (DATA[:-1], "z"),
            (DATA.assign(z=DATA.z.mask(DATA.index == 333, 0.5)), "z"),
            (DATA.assign(v=DATA.v.mask(DATA.index == 333, 0.5)), "v"),
            (DATA.assign(v=-DATA.v), "v"),
            (DATA.assign(v=reordered(DATA.v)), "v"),
            (DATA.assign(z=reordered(DATA.z)), "v"),
            (DATA.assign(k=DATA.k + 1), "k"),
            (DATA.assign(g=DATA.g.replace({"b": "c", "c": "b"})), "g"),
        ],
    )
    def test_is_refused_by_passes_and_lazy_results(self, changed, column, tmp_path):
        fit = lm("v ~ z + g", self.written(DATA, tmp_path), weights="k")
        residuals, losses = fit.residuals, cv_glm(fit, K=3, seed=1).losses
        self.written(changed, tmp_path)
        for call in (
            lambda: lmsel.LOOCV(fit),
            lambda: lmsel.update(fit, ". ~ . + u"),
            residuals.compute,
            losses.compute,
        ):
            with pytest.raises(LmselError, match=f"other values of '{column}'"):
                call()

    def test_a_new_fit_does_not_vouch_for_an_old_one(self, tmp_path):
        frame = self.written(DATA, tmp_path)
        old = lm("v ~ z + u", frame)
        self.written(DATA.assign(u=2 * DATA.u), tmp_path)
        new = lm("v ~ z + u", frame)
        close(new.coef["u"], old.coef["u"] / 2)
        with pytest.raises(LmselError, match="other values of 'u'"):
            lmsel.compare([new, old], criteria="LOOCV")

    def test_other_columns_may_change_and_only_random_folds_need_the_order(self, tmp_path):
        fit = lm("v ~ z", self.written(DATA, tmp_path))
        before, result = lmsel.LOOCV(fit), cv_glm(fit, K=3, seed=1)
        self.written(DATA[::-1].assign(u=0.0), tmp_path)
        close(lmsel.LOOCV(fit), before)
        with pytest.raises(LmselError, match="another order"):
            result.predictions.compute()

    def test_the_array_behind_from_pandas(self):
        array = DATA[["v", "z"]].to_numpy(copy=True)
        fit = lm("v ~ z", dd.from_pandas(pd.DataFrame(array, columns=["v", "z"], copy=False), 2))
        before = lmsel.LOOCV(fit)
        array[:, 0] = 1
        close((fit.fitted + fit.residuals).compute(), DATA.v.to_numpy())
        assert lmsel.LOOCV(fit) == before


@pytest.mark.usefixtures("in_process")
class TestCategories:
    @pytest.mark.parametrize("formula", ["y ~ z + g", "y ~ as.numeric(g)", "y ~ z"])
    def test_categorize(self, formula):
        frame = dd.from_pandas(DATA, npartitions=3).categorize()
        ours, theirs = lm(formula, frame), lm(formula, DATA.astype({"g": "category"}))
        same_fit(ours, theirs)
        close(ours.predict(frame), theirs.predict(DATA))
        close(ours.residuals, theirs.residuals.reindex(DATA.index))
        same_validation(cv_glm(ours, folds="fold"), cv_glm(theirs, folds="fold"))

    @pytest.mark.parametrize("cuts", [(), CUTS, (2, 5, 460), range(50, N, 50)])
    @pytest.mark.parametrize("ordered", [False, True])
    def test_levels_are_in_one_order_for_any_partitioning(self, cuts, ordered):
        data = DATA.sort_values("k", ascending=False, kind="stable")
        types = dict.fromkeys(["g", "k", "sick"], pd.CategoricalDtype(ordered=ordered))
        frame = partitioned(data, cuts).map_partitions(lambda part: part.astype(types))
        same_fit(*(glm("sick ~ g + k", rows, "binomial") for rows in (frame, data.astype(types))))

    def test_an_identifier_is_refused_as_in_memory_but_a_factor_of_pairs_is_not(self):
        data = DATA.assign(id=[f"case {i}" for i in range(N)])
        data["pair"] = data.id.to_numpy()[np.arange(N) // 2]
        for rows in (partitioned(data), data):
            with pytest.raises(LmselError, match="'id' looks like an identifier"):
                lm("v ~ id", rows, weights="k")
        same_fit(lm("v ~ pair", partitioned(data)), lm("v ~ pair", data))

    def test_an_order_that_all_files_declare_is_kept(self, tmp_path):
        data = DATA.astype({"g": pd.CategoricalDtype(["d", "a", "c", "b"])})
        dd.from_pandas(data, npartitions=3).to_parquet(tmp_path)
        same_fit(lm("y ~ g", dd.read_parquet(tmp_path)), lm("y ~ g", data))


@pytest.mark.usefixtures("in_process")
def test_results_of_a_merge_whose_partitions_dask_redraws(tmp_path):
    dd.from_pandas(DATA.reset_index(), npartitions=6).to_parquet(tmp_path)
    files = dd.read_parquet(tmp_path)
    fit = lm("v ~ z", files[["index", "v"]].merge(files[["index", "z", "u"]], on="index"))
    close((fit.residuals**2).sum().compute(), lm("v ~ z", DATA).deviance)


@pytest.mark.usefixtures("in_process")
def test_the_configuration_of_dask_is_never_set(monkeypatch):
    # Even for a moment: other threads would see it, and might restore it in the wrong order.
    callers, original = set(), dask.config.set.__init__

    def spy(*arguments, **options):
        callers.add(sys._getframe(1).f_globals["__name__"].partition(".")[0])
        original(*arguments, **options)

    monkeypatch.setattr(dask.config.set, "__init__", spy)
    cv_glm(lm("y ~ z", FRAME), K=3).losses.compute()
    assert "lmsel" not in callers


def test_dask_is_imported_only_for_a_dask_frame():
    code = (
        "import sys, lmsel; data = lmsel.datasets.load('diabetes');"
        "lmsel.cv_glm(lmsel.lm('y ~ bmi', data), K=3); assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(lmsel.__file__).parents[1])
