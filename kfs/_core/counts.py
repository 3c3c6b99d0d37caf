"""Log counts per million, which take the depth of sequencing out of a row."""

import numpy as np

TOTAL = "total_counts"  # the name of the model's last input
MILLION = 1e6
EMPTY_ROW = 1e-9  # added to a total, so that a row of zeros stays zeros


def log_per_million(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.log1p(counts / (totals + EMPTY_ROW) * MILLION)
