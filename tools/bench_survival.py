"""KFSSurvival beside a lasso Cox model with as many columns, on the head-and-neck data.

It needs scikit-survival, from the `peers` extra, which also scores both.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from common import print_header, print_row
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from kfs import KFSSurvival


def lasso_risks(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, k: int) -> np.ndarray:
    """The weakest penalty before the path first exceeds k columns."""
    scaler = StandardScaler().fit(X)
    path = CoxnetSurvivalAnalysis(l1_ratio=1.0, alpha_min_ratio=0.01).fit(scaler.transform(X), y)
    within = np.maximum.accumulate(np.count_nonzero(path.coef_, axis=0)) <= k
    return scaler.transform(X_test) @ path.coef_[:, np.flatnonzero(within)[-1]]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    X = pd.read_csv(folder / "hnscc_x.csv").to_numpy()
    time, event = pd.read_csv(folder / "hnscc_y.csv").to_numpy().T
    y = Surv.from_arrays(event == 1, time)
    splits = list(RepeatedStratifiedKFold(n_repeats=2, random_state=0).split(X, event))
    print_header("k", "kfs", "Lasso Cox")
    for k in (5, 10):
        scores = []
        for train, test in splits:
            ours = KFSSurvival(k, random_state=0).fit(X[train], y[train]).predict(X[test])
            risks = (ours, lasso_risks(X[train], y[train], X[test], k))
            truth = (event[test] == 1, time[test])
            scores.append([concordance_index_censored(*truth, risk)[0] for risk in risks])
        print_row([k, *(f"{np.mean(s):.3f} ± {np.std(s):.3f}" for s in np.transpose(scores))])


if __name__ == "__main__":
    main()
