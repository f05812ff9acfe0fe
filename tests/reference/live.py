"""Run random whole analyses in lmsel and in a live R, and account for each difference.

    python -m tests.reference.live --count 2000 --seed 1

Analysis i has the seed `seed + i`, so `--count 1 --seed N` repeats one. Rscript must be on PATH.
"""

import argparse
import json
import subprocess
import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np

import lmsel
from tests.reference.random_analyses import draw_analysis

AGREES = "agrees"
FORGOTTEN_OFFSET = "departure: R's drop1 forgets the offset of an empty model"
# The likelihoods for which docs/models.md warns that the maximum found may be local.
SEVERAL_MAXIMA = {
    "binomial": ["cauchit"],
    "quasibinomial": ["cauchit"],
    "gaussian": ["log", "inverse"],
    "Gamma": ["identity"],
    "inverse_gaussian": ["log", "identity"],
}


class Unexplained(Exception):
    """A difference that is neither a documented departure nor a verified failure of R."""


class R:
    """One R process that runs live.R."""

    def __init__(self, process):
        self.process = process

    def ask(self, question, analysis, **more):
        case = analysis.for_r | more | {"question": question}
        print(json.dumps(case), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def close(ours, theirs, tolerance=1e-6):
    ours, theirs = np.atleast_1d(np.asarray(ours, float), np.asarray(theirs, float))
    floor = tolerance * max(np.abs(theirs[np.isfinite(theirs)]).max(initial=0) / 10, 0.1)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, floor, True)


def require(condition, complaint):
    if not condition:
        raise Unexplained(complaint)


def is_regular(fit):
    """Whether the optimum is finite and interior, so that more than its deviance is defined."""
    return not (fit.boundary or any("separation" in caution.lower() for caution in fit.cautions))


def check_fit(r, analysis, fit):
    theirs, outcome = r.ask("fit", analysis), AGREES
    start = fit.coef.fillna(0).tolist()
    if "error" in theirs or not close(fit.deviance, theirs["deviance"]):
        require(analysis.family, f"R gives {theirs.get('error') or theirs['deviance']}")
        if fit.deviance > theirs.get("deviance", np.inf):
            return explain_deviances(analysis, fit.deviance, theirs["deviance"])
        verified = r.ask("deviance", analysis, start=start).get("deviance")
        require(close(fit.deviance, verified), f"at our coefficients R's deviance is {verified}")
        outcome = "R fails to fit" if "error" in theirs else "R stops at a higher deviance"
        theirs = r.ask("fit", analysis, start=start)
    if not is_regular(fit):
        return f"{outcome}; boundary or separation, so only the deviance is compared"
    require("error" not in theirs, f"from our coefficients R gives {theirs.get('error')}")
    if theirs["deviance"] > fit.deviance * (1 + 1e-9):
        return "R cannot settle at the optimum, so only the deviance is compared"
    require(list(fit.coef.index) == theirs["names"], f"R's names are {theirs['names']}")
    require(fit.df_residual == theirs["df"], "the ranks differ")
    ours = {
        "coef": fit.coef,
        "se": fit.se,
        "AIC": np.nan if fit.family.quasi else lmsel.AIC(fit),
        "pearson": lmsel.residuals(fit, type="pearson"),
        "leverages": fit.leverages,
        "cooks": lmsel.cooks_distance(fit),
        "rstudent": lmsel.rstudent(fit),
    }
    for name, values in ours.items():
        require(close(values, theirs["numbers"][name], 1e-5), f"{name} differs")
    check_predictions(analysis, fit, theirs["predictions"])
    return outcome


def check_predictions(analysis, fit, theirs):
    try:
        ours = fit.predict(analysis.new, type="response", se_fit=True)
    except lmsel.LmselError as error:
        require("error" in theirs, f"only lmsel refuses to predict: {error}")
        return
    require("error" not in theirs, f"only R refuses to predict: {theirs.get('error')}")
    for name, values in theirs.items():
        require(close(ours[name], values, 1e-5), f"the predicted {name} differs")


def check_tables(r, analysis, fit):
    theirs = r.ask("tables", analysis)
    if "error" in theirs:
        return r_failure(
            theirs, lambda: np.r_[lmsel.drop1(fit)["Deviance"], lmsel.anova(fit)["Resid. Dev"][1:]]
        )
    single, sequential = lmsel.drop1(fit), lmsel.anova(fit)
    require(list(single.index[1:]) == theirs["terms"], f"R's drop1 has {theirs['terms']}")
    is_lm = analysis.family is None
    ours = np.r_[
        single["RSS" if is_lm else "Deviance"], sequential["Sum Sq" if is_lm else "Resid. Dev"]
    ]
    deviances = np.array(theirs["drop1"] + theirs["anova"], float)
    if not close(ours, deviances):
        if is_lm and len(fit.terms) == 1 and close(ours[1], sum(theirs["anova"])):
            return FORGOTTEN_OFFSET
        return explain_deviances(analysis, ours, deviances)
    require(close(single["Df"][1:], theirs["df"]), "the degrees of freedom differ")
    return AGREES


def explain_deviances(analysis, ours, theirs):
    """Account for deviances of the same models that differ."""
    complaint = f"lmsel has the deviances {ours} and R {theirs}"
    require(analysis.family and not close(ours, theirs), complaint)
    if close(np.maximum(ours, theirs), theirs):
        return "R stops at a higher deviance"
    require(analysis.link in SEVERAL_MAXIMA.get(analysis.family, ()), complaint)
    return "limit: lmsel stops at a local maximum, and R finds a better one"


def r_failure(answer, run):
    """Accept an error of R's only if it says that its iterations broke down."""
    signs = (
        "no valid set of coefficients",
        "cannot correct step size",
        "NA/NaN/Inf in",
        "in empty model",
    )
    require(any(sign in answer["error"] for sign in signs), f"R gives {answer['error']}")
    try:
        is_finite = np.isfinite(run()).all()
        require(is_finite or "in empty model" in answer["error"], "a deviance is not finite")
    except lmsel.LmselError as error:
        require("valid means" in str(error), f"lmsel refuses: {error}")
        return "both refuse"
    return "R fails to fit"


def _term(label):
    return frozenset(label.split(":"))


def _moves(labels):
    return [(label[:1], _term(label[2:])) for label in labels]


def refitted_deviances(chosen):
    """With no path from R, check the search's warm starts against plain refits."""
    deviances = chosen.path.table["Resid. Dev"]
    refits = [chosen.path.model(row).deviance for row in deviances.index]
    require(close(deviances, refits), f"the path has {deviances.tolist()} and refits {refits}")
    return deviances


def check_step(r, analysis, fit):
    if fit.family.quasi:
        return "not run: no AIC"
    theirs = r.ask("step", analysis, searching=True)
    scope = analysis.scope or None
    search = partial(lmsel.step, fit, scope, direction=analysis.direction, k=analysis.k)
    if "error" in theirs:
        return r_failure(theirs, lambda: refitted_deviances(search()))
    chosen = search()
    path = chosen.path.table
    our_moves, their_moves = _moves(path["Step"]), _moves(theirs["moves"])
    fork = 0
    while our_moves[fork : fork + 1] == their_moves[fork : fork + 1] != []:
        ours, deviance = path["Resid. Dev"].iloc[fork], theirs["deviance"][fork]
        if not close(ours, deviance):
            return explain_deviances(analysis, ours, deviance)
        require(close(path["AIC"].iloc[fork], theirs["AIC"][fork]), f"AIC of row {fork} differs")
        fork += 1
    if our_moves == their_moves:
        return AGREES
    return explain_fork(r, analysis, chosen.path, theirs, fork)


def explain_fork(r, analysis, path, theirs, fork):
    """Account for searches that agree until row `fork` of their tables."""
    shared = path.model(fork - 1)
    if r.ask("overlooks", analysis, formula=str(shared.formula)).get("overlooks"):
        return "departure: R spells an interaction two ways, and overlooks it"
    is_lone = len(shared.terms) == 1 and "(Intercept)" not in shared.coef
    is_emptied = is_lone and any(move[0] == "-" for move in path.table["Step"][fork : fork + 1])
    if is_emptied and analysis.family is None and "offset" in analysis.formula:
        return FORGOTTEN_OFFSET
    if fork < len(theirs["moves"]):
        sign, term = _moves(theirs["moves"])[fork]
        lower = lmsel.update(shared, ". " + analysis.scope.get("lower", "~ 1")).terms
        if sign == "-" and any(term < _term(forced) for forced in lower):
            return "departure: R drops the margin of a forced interaction"
        our_move_or_none = path.table["AIC"].iloc[fork - 1 : fork + 1]
        if any(close(aic, theirs["AIC"][fork], 1e-9) for aic in our_move_or_none):
            return "departure: R breaks a tie by rounding error"
    try:
        return explain_candidates(r, analysis, shared)
    except Unexplained as error:
        moves = f"lmsel moves {list(path.table['Step'][1:])} and R {theirs['moves'][1:]}"
        raise Unexplained(f"{moves}; {error}") from error


def explain_candidates(r, analysis, fit):
    """Compare the neighbours of the last model that both searches reached."""
    require(analysis.family, "least squares has no iterations to blame")
    theirs = r.ask("candidates", analysis, searching=True, formula=str(fit.formula))
    require("error" not in theirs, f"R gives {theirs.get('error')}")
    ours = [fit.deviance]
    for label in theirs["terms"][1:]:
        is_in = _term(label) in map(_term, fit.terms)
        table = lmsel.drop1(fit, f"~ {label}") if is_in else lmsel.add1(fit, f"~ . + {label}")
        ours.append(table["Deviance"].iloc[1])
    return explain_deviances(analysis, ours, theirs["deviance"])


def check_analysis(r, analysis):
    """Give the outcome of each stage."""
    try:
        fit = analysis.fit()
    except lmsel.LmselError as error:
        both = "error" in r.ask("fit", analysis)
        return {"fit": "both refuse" if both else Unexplained(f"only lmsel refuses: {error}")}
    outcomes = {}
    for stage, check in {"fit": check_fit, "tables": check_tables, "step": check_step}.items():
        try:
            outcomes[stage] = check(r, analysis, fit)
        except Unexplained as difference:
            outcomes[stage] = difference
        except Exception as error:
            outcomes[stage] = Unexplained(f"lmsel raises {error!r}")
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", lmsel.LmselWarning)
    counts, unexplained = Counter(), set()
    command = ["Rscript", "tests/reference/live.R"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as r:
        for seed in range(options.seed, options.seed + options.count):
            analysis = draw_analysis(seed)
            for stage, outcome in check_analysis(R(r), analysis).items():
                if isinstance(outcome, Unexplained):
                    kind = f"{analysis.family} {analysis.link}" if analysis.family else "lm"
                    print(f"seed {seed}, {stage}, {kind}, {analysis.formula}: {outcome}")
                    unexplained.add(seed)
                    outcome = "UNEXPLAINED"
                counts[stage, outcome] += 1
    for (stage, outcome), count in sorted(counts.items()):
        print(f"{count:6} {stage}: {outcome}")
    print(f"{len(unexplained)} of {options.count} unexplained:", *sorted(unexplained))
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())
