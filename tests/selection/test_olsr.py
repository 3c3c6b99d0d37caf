"""The mathematics of the linear selector, checked from its fitted attributes alone."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from kfs import OrthogonalSelector

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
both_solvers = pytest.mark.parametrize("solver", ["auto", "peb"])


def table(n, d, c=3, seed=0):
    """Correlated columns that are neither centred nor standardised."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % c
    X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    X[:, :c] += 2 * np.eye(c)[y]
    return X * rng.uniform(0.5, 2, d) + rng.normal(size=d), y


def centred(X, y):
    Y = np.eye(y.max() + 1)[y]
    return X - X.mean(axis=0), Y - Y.mean(axis=0)


def objective(X, Y, W, scale, alpha):
    return np.sum((scale * X @ W - Y) ** 2) + alpha * np.linalg.norm(W, axis=1).sum()


@both_solvers
@pytest.mark.parametrize("shape", [(90, 8), (18, 30), (30, 3)], ids=["tall", "wide", "square W"])
@pytest.mark.parametrize("alpha", [0, 1.5, "auto"])
@pytest.mark.parametrize("fit_scale", [True, False])
def test_a_fit_obeys_the_formulas(solver, shape, alpha, fit_scale):
    X, y = table(*shape)
    fit = OrthogonalSelector(2, alpha=alpha, fit_scale=fit_scale, solver=solver, max_iter=15)
    W = fit.fit(X, y).components_
    Xc, Yc = centred(X, y)

    np.testing.assert_allclose(W.T @ W, np.eye(3), atol=1e-10)
    assert len(fit.objective_) == fit.n_iter_
    assert np.all(np.diff(fit.objective_) <= 0)
    recomputed = objective(Xc, Yc, W, fit.scale_, fit.alpha_)
    assert fit.objective_[-1] == pytest.approx(recomputed, rel=1e-9, abs=1e-12)
    best_scale = np.trace(W.T @ Xc.T @ Yc) / np.trace(W.T @ Xc.T @ Xc @ W)
    assert fit.scale_ == pytest.approx(best_scale if fit_scale else 1)
    bias = (np.eye(3)[y] - fit.scale_ * X @ W).mean(axis=0)
    np.testing.assert_allclose(fit.intercept_, bias, atol=1e-10)


@both_solvers
@pytest.mark.parametrize("max_iter", [1, 15])
@pytest.mark.parametrize("units", [0.01, 0.2, 30])
def test_olsr_os_is_never_worse_than_olsr(solver, max_iter, units):
    for seed, shape in enumerate([(60, 5), (40, 12), (12, 20)]):
        X, y = table(*shape, seed=seed)
        scaled, fixed = (
            OrthogonalSelector(2, alpha=0, fit_scale=fit_scale, solver=solver, max_iter=max_iter)
            .fit(units * X, y)
            .objective_[-1]
            for fit_scale in (True, False)
        )
        assert scaled <= fixed + 1e-12


@pytest.mark.parametrize(("alpha", "fit_scale"), [(0, False), (0, True), (2, True), (2, False)])
def test_agrees_with_a_general_constrained_minimiser(alpha, fit_scale):
    X, y = table(60, 5)
    Xc, Yc = centred(X, y)

    def value(z):
        return objective(Xc, Yc, z[1:].reshape(5, 3), z[0] if fit_scale else 1, alpha)

    def violation(z):
        W = z[1:].reshape(5, 3)
        return (W.T @ W - np.eye(3))[np.triu_indices(3)]

    constraint = {"type": "eq", "fun": violation}
    runs = [
        minimize(value, np.append(0.2, W), method="SLSQP", constraints=constraint, tol=1e-5)
        for W in np.linalg.qr(np.random.default_rng(0).normal(size=(3, 5, 3))).Q
    ]
    lowest = min(run.fun for run in runs if run.success)
    fit = OrthogonalSelector(2, alpha=alpha, fit_scale=fit_scale, tol=1e-9, max_iter=5000)
    assert fit.fit(X, y).objective_[-1] == pytest.approx(lowest, rel=1e-3)

    # The problem isn't convex, and PEB can end in another local minimum.
    fit.set_params(solver="peb").fit(X, y)
    start = np.append(fit.scale_, fit.components_)
    nearby = minimize(value, start, method="SLSQP", constraints=constraint, tol=1e-5)
    assert fit.objective_[-1] == pytest.approx(nearby.fun, rel=1e-3)
    assert fit.objective_[-1] == pytest.approx(lowest, rel=0.02)


def test_the_default_solver_gets_as_low_as_peb():
    X, y = table(40, 60, c=4)
    default, peb = (OrthogonalSelector(2, solver=name).fit(X, y) for name in ("auto", "peb"))
    assert default.objective_[-1] <= 1.01 * peb.objective_[-1]


@both_solvers
def test_one_rule_stops_both_solvers(solver):
    X, y = table(60, 20)
    fit = OrthogonalSelector(2, solver=solver, tol=1e-3).fit(X, y)
    changes = -np.diff(fit.objective_) / fit.objective_[:-1]
    assert fit.stop_reason_ == "tol"
    assert changes[-1] <= 1e-3 < changes[:-1].min()

    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        fit.set_params(max_iter=2).fit(X, y)
    assert (fit.stop_reason_, fit.n_iter_) == ("max_iter", 2)


@both_solvers
@pytest.mark.parametrize("alpha", [0, 1e12])
def test_columns_that_say_nothing_give_a_finite_fit(solver, alpha):
    X = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
    fit = OrthogonalSelector(1, alpha=alpha, solver=solver).fit(X, [0, 0, 1, 1])
    assert fit.scale_ == 0
    assert np.isfinite(fit.feature_importances_).all()


@pytest.mark.parametrize("shape", [(20, 6000), (6000, 20)], ids=["wide", "tall"])
def test_no_square_matrix_of_the_long_side_is_built(shape):
    X, y = table(*shape)
    tracemalloc.start()
    try:
        OrthogonalSelector(3, max_iter=3).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000**2  # one byte an entry
