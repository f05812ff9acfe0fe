"""The peers that need an older Python, and the driver that times one in its own environment.

That environment has no lmsel. harness/sides.py describes the folder that the driver works in.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.timing import median_time


def adelie(d, lam, family):
    import adelie
    from threadpoolctl import threadpool_info

    X = np.asfortranarray(d.drop(columns="y"))
    scale = X.std(axis=0)
    path = adelie.grpnet(
        X / scale,
        getattr(adelie.glm, family)(d["y"].to_numpy()),
        lmda_path=lam,
        early_exit=False,
        progress_bar=False,
        n_threads=max(pool["num_threads"] for pool in threadpool_info()),
    )
    return np.vstack([path.intercepts, path.betas.toarray().T / scale[:, None]])


def glum(d, family):
    from glum import GeneralizedLinearRegressor

    fit = GeneralizedLinearRegressor(family=family, alpha=0).fit(d.drop(columns="y"), d["y"])
    return np.append(fit.intercept_, fit.coef_)


def read_frame(rows, columns):
    frame = pd.DataFrame(np.fromfile("frame").reshape(-1, rows).T, columns=list(columns))
    for name, column in columns.items():
        if column["kind"] != "number":
            codes = frame[name].fillna(0).astype(int) - 1
            frame[name] = pd.Categorical.from_codes(codes, column["levels"])
    return frame


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    request = json.loads(Path("request.json").read_text())
    run, d = globals()[request["peer"]], read_frame(request["rows"], request["columns"])
    given = {key: np.array(value) for key, value in request["given"].items()}
    seconds, answer = median_time(lambda: run(d, **given, **request["options"]))
    parts = answer if isinstance(answer, tuple) else (answer,)
    for number, part in enumerate([seconds, *parts], 1):
        np.asarray(part, float).ravel(order="F").tofile(f"out{number:02}")
