"""Which family a target gets, and each family's loss, metrics and linear model."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import approx_fprime
from scipy.stats import somersd
from sklearn import metrics
from sklearn.datasets import load_digits, load_wine
from statsmodels.miscmodels.ordinal_model import OrderedModel

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.equation import coefficients, equation
from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Multilabel, Regression, Survival
from kfs._encoding.training_set import TrainingSet, with_family
from kfs._models.baselines import baseline_outputs
from kfs._models.linear_model import fit_linear

N = 400
ROWS, RNG = np.arange(N), np.random.default_rng(0)
X, NOISE = RNG.normal(size=(N, 20)), RNG.normal(size=N)
SIGNAL = X[:, :3] @ [1, 1, -1] / np.sqrt(3)
PLAIN, SKEWED = 20 + 3 * SIGNAL + NOISE, np.exp(2 * SIGNAL + 0.7 * NOISE)
COUNTS = RNG.poisson(np.exp(0.3 + SIGNAL))
GRADES = np.digitize(SIGNAL + 0.8 * NOISE, [-1, 0, 0.5, 1.5])
GAPS = np.where(RNG.random((N, 2)) < 0.3, np.nan, 0)
WILD = PLAIN + RNG.standard_t(1.5, N).clip(-40, 40)


def numbers(y):
    y = np.reshape(y, (len(y), -1)).astype(float)
    return Regression(y, tuple("yz"[: y.shape[1]]))


def classes(y):
    labels, codes = np.unique(y, return_inverse=True)
    return Classification(codes, ("y",), tuple(labels.tolist()))


def dataset(target, x=X, **more):
    return Dataset(x, tuple(f"c{j}" for j in range(x.shape[1])), target, **more)


def chosen(target, family="auto", x=X):
    return with_family(dataset(target, x), np.arange(len(x)), family).target


def linear(data, columns=(0, 1, 2), **options):
    settings = Settings(FeatureGroups.resolve(data.names, ()), "r2", **options)
    return fit_linear(TrainingSet.of(data, ROWS, settings), np.array(columns), settings, quick=True)


@pytest.mark.parametrize(
    ("y", "family", "n_outliers"),
    [
        (PLAIN, "gaussian", 0),
        (PLAIN.round(), "gaussian", 0),
        (np.where(ROWS == 17, 10 * PLAIN, PLAIN), "robust", 1),
        (np.where(ROWS % 16, PLAIN, -99), "robust", 25),
        (WILD, "robust", 0),
        (SKEWED, "positive", 0),
        (np.where(ROWS % 40, SKEWED, -1), "positive", 10),
        (COUNTS, "count", 0),
        (np.where(ROWS % 100, COUNTS, 999), "count", 4),
        (SKEWED * (NOISE > -0.5), "count", 0),
        (SIGNAL + 80 * (X[:, 5] > 1.7), "gaussian", 0),  # a subgroup that a column marks
    ],
)
def test_the_family_of_numbers(y, family, n_outliers):
    target = chosen(numbers(y))
    assert (target.family, np.count_nonzero(~target.is_usable(ROWS))) == (family, n_outliers)


def test_a_far_value_belongs_if_a_column_leads_to_it():
    x = X.copy()
    x[3, 0] = 300
    assert chosen(numbers(PLAIN + 3 * x[:, 0]), x=x).is_usable(ROWS).all()


def test_a_mistyped_row_is_named_and_only_the_robust_metric_passes_over_it():
    target = chosen(numbers(np.where(ROWS == 17, 2000, PLAIN)))
    assert "2000 in row 18" in target.family_notes(ROWS + 1)[-1]
    guess = (20 + 3 * SIGNAL)[:, None]
    scores = {name: target.metrics[name](target.values, guess, None) for name in target.reported}
    assert scores[target.ranking_metric] == pytest.approx(metrics.r2_score(PLAIN, guess), abs=0.01)
    assert scores["r2"] == pytest.approx(metrics.r2_score(target.values, guess))


def test_only_the_given_rows_choose():
    data = dataset(chosen(numbers(np.where(ROWS == 0, 2000, PLAIN))))
    assert with_family(data, ROWS[1:]).target.family == "gaussian"


def test_whole_numbers_are_grades_only_if_the_columns_follow_their_order():
    assert chosen(classes(GRADES)).family == "ordered"
    for y in (np.array([2, 0, 4, 1, 3])[GRADES], X[:, :4].argmax(axis=1), ROWS % 5):
        assert chosen(classes(y)).family == "unordered"
    for x, y in (load_digits(return_X_y=True), load_wine(return_X_y=True)):
        assert chosen(classes(y), x=x).family == "unordered"


@pytest.mark.parametrize(
    "labels", ["none mild moderate severe", "I II IV IX", "G1 G2 G3 G10", "<18 18-30 31-60 >60"]
)
def test_text_grades_take_their_natural_order(labels):
    target = chosen(classes(np.array(labels.split())[GRADES.clip(0, 3)]), "ordered")
    assert [target.classes[at] for at in target.grades] == labels.split()


@pytest.mark.parametrize(
    ("target", "family", "message"),
    [
        (numbers(SIGNAL), "positive", "no negative"),
        (numbers(SIGNAL), "count", "no negative"),
        (numbers(COUNTS), "positive", "Use the family count"),
        (numbers(PLAIN), "ordered", "Use auto, gaussian"),
        (classes(GRADES), "count", "Use auto, ordered"),
        (classes(np.array(["cat", "dog", "eel"])[ROWS % 3]), "ordered", "Number them"),
        (Survival(np.c_[ROWS % 2, ROWS], ("e", "t")), "robust", "Leave it out"),
    ],
)
def test_a_family_that_does_not_suit_is_refused(target, family, message):
    with pytest.raises(InputError, match=message):
        chosen(target, family)


@pytest.mark.parametrize(
    ("target", "family"),
    [
        *((numbers(SKEWED[:, None] + GAPS), family) for family in Regression.families),
        *((classes(GRADES), family) for family in Classification.families),
        (Multilabel((X[:, :2] > 0) + GAPS, ("a", "b")), "auto"),
        (Survival(np.c_[NOISE > 0, GRADES], ("e", "t")), "auto"),
    ],
)
def test_the_gradient_is_that_of_the_loss_also_for_several_models(target, family):
    from keras import ops

    target, rng = chosen(target, family), np.random.default_rng(1)
    y, weights = target.encode(ROWS[:30]).y.astype(float), rng.random(30)
    outputs = rng.normal(size=(30, target.network_width))
    expected = approx_fprime(
        outputs.ravel(), lambda flat: target.loss(flat.reshape(outputs.shape), y, weights)
    )
    twice = (np.array([part[::-1], part], "f4") for part in (outputs, y, weights[:, None]))
    got = target.output_gradient(ops, *map(ops.convert_to_tensor, twice))[1]
    np.testing.assert_allclose(np.ravel(got), expected, atol=1e-4)
    assert np.isfinite(target.as_numbers(y)).all()


def test_the_metrics_are_scikit_learns_on_each_targets_own_rows():
    y, guess = np.c_[COUNTS, COUNTS + 1] + GAPS, np.exp(np.c_[SIGNAL, X[:, 0]])
    weights, known = 1 + ROWS % 3, ~np.isnan(y)

    def by_target(metric, truth=y, **options):
        parts = [(truth[k, j], guess[k, j], weights[k]) for j, k in enumerate(known.T)]
        return np.mean([metric(a, b, sample_weight=w, **options) for a, b, w in parts])

    ours = chosen(numbers(y), "count").metrics
    assert ours["r2"](y, guess, weights) == pytest.approx(by_target(metrics.r2_score))
    expected = by_target(metrics.d2_tweedie_score, power=1)
    assert ours["d2_poisson"](y, guess, weights) == pytest.approx(expected)
    labels = (y > 1) + GAPS
    expected = by_target(metrics.roc_auc_score, labels)
    assert Multilabel.metrics["roc_auc"](labels, guess, weights) == pytest.approx(expected)
    got = chosen(numbers(SKEWED)).metrics["explained_log_variance"](
        SKEWED[:, None], guess[:, :1], None
    )
    assert got == pytest.approx(metrics.explained_variance_score(np.log(SKEWED), SIGNAL), abs=1e-3)


def test_the_concordance_of_grades_is_somers_d():
    chances = linear(dataset(classes(GRADES))).predict(X[:100, :3])
    got = chosen(classes(GRADES)).metrics["concordance"](GRADES[:100], chances, None)
    assert got == pytest.approx((somersd(GRADES[:100], chances @ np.arange(5)).statistic + 1) / 2)


RAW = X * np.r_[10, 0.1, np.ones(18)] + 5
DESIGN, IS_ILL, IS_EVENT = sm.add_constant(RAW[:, :3]), GRADES > 1, NOISE < 1
YEARS = np.ceil(RNG.exponential(2 * np.exp(-SIGNAL)))


@pytest.mark.parametrize(
    ("target", "peer"),
    [
        (numbers(PLAIN), lambda: sm.OLS(PLAIN, DESIGN).fit()),
        (numbers(WILD), lambda: sm.RLM(WILD, DESIGN).fit()),
        (
            numbers(SKEWED),
            lambda: sm.GLM(SKEWED, DESIGN, sm.families.Gamma(sm.families.links.Log())).fit(),
        ),
        (numbers(COUNTS), lambda: sm.Poisson(COUNTS, DESIGN).fit(disp=0)),
        (classes(IS_ILL), lambda: sm.Logit(IS_ILL, DESIGN).fit(disp=0)),
    ],
)
def test_the_linear_model_is_statsmodels(target, peer):
    model, peer = linear(dataset(target, RAW)), peer()
    np.testing.assert_allclose(coefficients(model)[0][0], peer.params[1:], rtol=0.04)
    got = model.predict(RAW[:, :3])[:, -1]
    assert np.median(np.abs(got / peer.predict(DESIGN) - 1)) < 0.04


def test_the_ordinal_and_the_cox_model_are_statsmodels():
    model = linear(dataset(classes(GRADES), RAW))
    peer = OrderedModel(GRADES, RAW[:, :3] - 5, distr="logit").fit(method="bfgs", disp=0)
    np.testing.assert_allclose(coefficients(model)[0][0], peer.params[:3], rtol=0.04)
    np.testing.assert_allclose(model.predict(RAW[:, :3]), peer.predict(), atol=0.02)
    data = dataset(Survival(np.c_[IS_EVENT, YEARS], ("e", "t")))
    table = equation(linear(data), ModelCard.of(data, range(3), {}))
    peer = sm.PHReg(YEARS, X[:, :3], IS_EVENT, ties="efron").fit()
    assert list(table) == ["term", "coefficient", "hazard_ratio", "fill", "hazard_ratio_per_sd"]
    np.testing.assert_allclose(table.hazard_ratio, np.exp(peer.params), rtol=0.03)


def test_each_of_several_targets_is_fitted_on_its_own_rows():
    y = np.c_[PLAIN, 5 * X[:, 1] + NOISE] + GAPS
    for slopes, own in zip(coefficients(linear(dataset(numbers(y))))[0], y.T, strict=True):
        peer = sm.OLS(own, sm.add_constant(X[:, :3]), missing="drop").fit()
        np.testing.assert_allclose(slopes, peer.params[1:], atol=0.03)


def test_a_row_without_a_measurement_gets_what_is_known_without_the_panel():
    rows, data = np.array([[np.nan] * 3, [2, np.nan, np.nan]]), dataset(classes(GRADES))
    model = linear(data)
    assert model.is_unmeasured(rows).tolist() == [True, False]
    np.testing.assert_allclose(model.predict(rows)[0], np.bincount(GRADES) / N, atol=1e-6)
    assert linear(dataset(numbers(SKEWED))).predict(rows)[0] == pytest.approx(SKEWED.mean())
    peer = sm.Logit(IS_ILL, sm.add_constant(X[:, 0])).fit(disp=0).predict([1, 2])
    got = linear(dataset(classes(IS_ILL)), covariates=(0,)).predict(rows)[1, 1]
    assert got == pytest.approx(peer[0], abs=0.01)
    seen = np.where(ROWS[:, None] < 5, np.nan, X)
    assert not linear(dataset(data.target, seen)).is_unmeasured(rows).any()


@pytest.mark.parametrize("target", [numbers(SKEWED), numbers(COUNTS), classes(GRADES)])
def test_the_baselines_take_the_familys_view(target):
    data, target = dataset(target), chosen(target)
    settings = Settings(FeatureGroups.resolve(data.names, ()), "r2")
    training, test = TrainingSet.of(data, ROWS[:200], settings), ROWS[200:]
    outputs, _ = baseline_outputs(training, training.data.X, test, 3, np.zeros(20, bool), seed=0)
    metric = target.metrics[target.ranking_metric]
    chance, forest, lasso = (
        metric(target.values[test], outputs[n], None) for n in ("chance", "forest", "lasso")
    )
    assert chance + 0.15 < forest < lasso
    assert all((each > 0).all() for each in outputs.values())


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_target_may_be_in_any_unit(unit):
    target = numbers(PLAIN * unit)
    guess = linear(dataset(target)).predict(X[:, :3])
    assert target.metrics["r2"](target.values, guess, None) > 0.85


def test_rare_levels_are_pooled_unless_their_column_matters():
    codes = np.random.default_rng(2).integers(150, size=(N, 2)).astype(float)
    y = NOISE[codes[:, 0].astype(int)] + 0.5 * SIGNAL
    data = dataset(
        numbers(y), codes, categories=dict.fromkeys(("c0", "c1"), tuple(map(str, range(150))))
    )
    settings = Settings(FeatureGroups.resolve(data.names, ()), "r2")
    real, useless = np.bincount(TrainingSet.of(data, ROWS, settings).schema.column)
    assert useless <= 4 and real >= len(np.unique(codes[:, 0]))
