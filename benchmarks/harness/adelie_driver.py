"""Times adelie's lasso path, in adelie's own environment. sides.py describes the folder."""

import json
import os
import sys
from pathlib import Path

import adelie
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info
from timing import median_time


def lasso_path(d: pd.DataFrame, lam: np.ndarray, family: str) -> np.ndarray:
    X = np.asfortranarray(d.drop(columns="y"))
    scale = X.std(axis=0)
    response = getattr(adelie.glm, family)(d["y"].to_numpy())
    path = adelie.grpnet(
        X / scale,
        response,
        lmda_path=lam,
        early_exit=False,
        progress_bar=False,
        n_threads=max(pool["num_threads"] for pool in threadpool_info()),
    )
    return np.vstack([path.intercepts, path.betas.toarray().T / scale[:, None]])


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    request = json.loads(Path("request.json").read_text())
    values = np.fromfile("frame").reshape(-1, request["rows"]).T
    d, lam = pd.DataFrame(values, columns=list(request["columns"])), request["given"]["lam"]
    seconds, path = median_time(lambda: lasso_path(d, np.array(lam), request["family"]))
    np.array(seconds).tofile("out01")
    path.ravel(order="F").tofile("out02")
