"""Measure the linear selector's memory and its two solvers, and redraw the paper's comparison."""

import resource
import sys
import time
from pathlib import Path

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.io import loadmat
from sklearn.datasets import load_wine
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from kfs import OrthogonalSelector

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "orthogonal.png"
CLASS_STYLES = [("#0072B2", "o"), ("#E69F00", "s"), ("#009E73", "^")]
# The plane through the three one-hot targets.
PLANE = np.array([[1, -1, 0] / np.sqrt(2), [-1, -1, 2] / np.sqrt(6)]).T


def timed_fit(selector: OrthogonalSelector, X: np.ndarray, y: np.ndarray) -> float:
    start = time.process_time()
    selector.fit(X, y)
    return time.process_time() - start


def measure_memory() -> None:
    """Run this first: the peak is that of the whole process so far."""
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, 50_000))
    X[:, :3] += 3 * np.eye(3)[y]
    seconds = timed_fit(OrthogonalSelector(10), scale(X), y)
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_a_unit
    print(f"60 × 50,000: {seconds:.1f} s, peak memory of the process {peak / 1e6:.0f} MB")


def compare_solvers(yale: Path) -> None:
    arrays = loadmat(yale)
    X, y = scale(arrays["X"].astype(float)), arrays["Y"].ravel()
    seconds = []
    for selector in OrthogonalSelector(25), OrthogonalSelector(25, solver="peb"):
        seconds.append(timed_fit(selector, X, y))
        print(
            f"Yale, {selector.solver}: {seconds[-1]:.2f} s, {selector.n_iter_} iterations, "
            f"objective {selector.objective_[-1]:.2f} at alpha {selector.alpha_:.2f}, "
            f"stopped by {selector.stop_reason_}"
        )
    print(f"peb takes {seconds[1] / seconds[0]:.0f} times as long")


def draw_comparison(picture: Path) -> None:
    X, y = load_wine(return_X_y=True)
    X, Y = scale(X), np.eye(3)[y]
    fitted = {"Ridge": Ridge(alpha=1).fit(X, Y).predict(X)}
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    *panels, descent = figure.subplots(1, 4)
    for name, fit_scale, colour in ("OLSR", False, "#CC79A7"), ("OLSR-OS", True, "#000000"):
        fit = OrthogonalSelector(
            3, alpha=0, fit_scale=fit_scale, solver="peb", tol=1e-6, max_iter=5000
        ).fit(X, y)
        fitted[name] = fit.scale_ * X @ fit.components_ + fit.intercept_
        label = f"{name}, γ = {fit.scale_:.2f}"
        descent.loglog(np.arange(1, fit.n_iter_ + 1), fit.objective_, color=colour, label=label)

    errors = {name: float(np.sum((values - Y) ** 2)) for name, values in fitted.items()}
    reach = 1.1 * max(np.abs(values @ PLANE).max() for values in fitted.values())
    for panel, (name, values) in zip(panels, fitted.items(), strict=True):
        draw_fitted_values(panel, values, y, reach)
        panel.set_title(f"{name}: squared error {errors[name]:.1f}")
        print(f"Wine, {panel.get_title()}")
    panels[0].legend(loc="lower left", ncols=2, fontsize="small")
    descent.axhline(errors["Ridge"], color="grey", linestyle="--", label="Ridge")
    descent.set(xlabel="Iteration", ylabel="Squared error", title='solver="peb", alpha=0')
    descent.legend()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=110)


def draw_fitted_values(panel: Axes, values: np.ndarray, y: np.ndarray, reach: float) -> None:
    for code, (colour, marker) in enumerate(CLASS_STYLES):
        points = values[y == code] @ PLANE
        panel.scatter(
            points[:, 0], points[:, 1], s=10, color=colour, marker=marker, label=f"Class {code}"
        )
    panel.scatter(PLANE[:, 0], PLANE[:, 1], s=90, color="black", marker="+", label="Targets")
    panel.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")


@click.command(help=__doc__)
@click.argument("data_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--picture", default=PICTURE, type=click.Path(dir_okay=False, path_type=Path))
def main(data_folder: Path, picture: Path) -> None:
    yale = data_folder / "Yale.mat"
    if not yale.is_file():
        raise click.UsageError(f"{yale} is missing. It comes with the scikit-feature collection.")
    with threadpool_limits(1):
        measure_memory()
        compare_solvers(yale)
        draw_comparison(picture)


if __name__ == "__main__":
    main()
