"""Kept columns, groups and budgets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bare_session, noise, planted, run, save_table, selected, trained

from kfs import KFSRegressor
from kfs._core.groups import FeatureGroups
from kfs._elimination.candidates import Candidates
from kfs._elimination.saliency import Saliency


def fit(X, y, k="auto", **constraints):
    return KFSRegressor(k, random_state=0, **constraints).fit(X, y)


def prices(X, **exceptions):
    return dict.fromkeys(X.columns, 1) | exceptions


def test_a_kept_noise_column_counts_toward_k_and_is_exported(tmp_path):
    X, y = planted()
    fit(X, y, 3, keep=["c9"]).export(tmp_path / "kept.onnx")
    assert bare_session(tmp_path / "kept.onnx")[1]["kfs.features"] == ["c1", "c4", "c9"]


def test_the_rest_is_chosen_around_a_kept_column():
    X, y = planted()
    X["copy"], X["blurred"] = X.c1, X.c1 + 0.1 * X.c0
    assert selected(fit(X, y, 3, keep="copy")) == {"copy", "c4", "c7"}
    assert selected(fit(X, y, 3, keep="blurred")) == {"blurred", "c4", "c7"}


def test_auto_never_goes_below_the_kept_columns():
    X, y = planted()
    assert selected(fit(X, y, keep=["c0", "c1", "c2", "c4", "c7"])) == {
        "c0",
        "c1",
        "c2",
        "c4",
        "c7",
    }


def test_groups_are_selected_whole_and_count_once():
    X, y = planted()
    groups = {"a": ["c0", "c1", "flat"], "b": ["c2", "c3", "c5", "c6"]}
    assert selected(fit(X.assign(flat=1), y, 2, feature_groups=groups)) == {
        "c0",
        "c1",
        "flat",
        "c4",
    }


def test_a_cheap_near_copy_replaces_a_dear_column():
    X, y = planted()
    X["cheap"] = X.c1 + 0.4 * noise(300, 1, seed=9).c0
    model = fit(X, y, feature_costs=prices(X, c1=9), max_cost=10)
    assert {"cheap", "c4", "c7"} <= selected(model)
    X["cheap"] = X.c1 + 0.05 * X.c0
    assert selected(fit(X, y, 3, feature_costs=prices(X, c1=9))) == {"cheap", "c4", "c7"}


@pytest.mark.parametrize(("budget", "expected"), [(52, "c1 c4 c7"), (51, "c1 c4"), (50, "c1")])
def test_a_dear_column_is_bought_when_it_is_worth_it(budget, expected):
    X, y = planted()
    model = fit(X, y, feature_costs=prices(X, c1=50), max_cost=budget)
    assert selected(model) == set(expected.split())


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"keep": ["nope"]}, "Unknown column 'nope' in keep"),
        ({"keep": ["c0", "c1", "c2"]}, "3 columns must be kept, but k is 2"),
        ({"feature_groups": {"a": ["c0", "nope"]}}, "'nope' in group 'a'"),
        ({"feature_groups": {"a": ["c0"], "b": ["c0"]}}, "'c0' is in the groups 'a' and 'b'"),
        ({"max_cost": 3}, "needs costs"),
        ({"feature_costs": {"c0": 1}}, "No cost is given for 'c1'"),
        ({"feature_costs": {"c0": -1}}, "cost of 'c0' is -1"),
        ({"feature_costs": prices(noise(1, 12)), "max_cost": 1.5}, "1.5 is too small.*costs 2"),
    ],
)
def test_impossible_constraints_are_refused(constraints, message):
    with pytest.raises(ValueError, match=message):
        fit(*planted(), 2, **constraints)


NAMES = ["Age", "bmi", "Heart rate", "HEART RATE", "400"]


@pytest.mark.parametrize(
    ("keep", "kept"),
    [
        ([False] * 4 + [True], [4]),
        (np.arange(5) < 2, [0, 1]),
        (np.int64(3), [3]),
        (np.array([1, 3], np.uint8), [1, 3]),
        (["AGE", np.str_("bmi"), "Heart rate"], [0, 1, 2]),
        (400, [4]),
        ("400", [4]),
    ],
)
def test_keep_takes_masks_numpy_scalars_labels_and_any_case(keep, kept):
    assert np.flatnonzero(FeatureGroups.resolve(NAMES, keep).required).tolist() == kept


def test_groups_and_costs_take_any_case():
    groups, costs = {"Kit": ["age", "BMI"]}, {"kit": np.float32(4), 2: 1, 3: np.int8(2), "400": 0}
    found = FeatureGroups.resolve(NAMES, "KIT", groups, costs, np.float32(9))
    assert (found.required.tolist(), found.costs.tolist()) == ([1, 0, 0, 0], [4, 1, 2, 0])


def test_doubtful_names_masks_and_numbers_are_not_guessed_silently():
    for keep, message in (("heart rate", "Unknown column"), ([True, False], "each of the 5")):
        with pytest.raises(ValueError, match=message):
            FeatureGroups.resolve(NAMES, keep)
    with pytest.warns(UserWarning, match="taken as positions"):
        assert FeatureGroups.resolve(["1", "2", "3"], 1).required.tolist() == [0, 1, 0]


@given(
    costs=st.lists(st.integers(0, 20), min_size=9, max_size=9),
    k=st.integers(1, 9),
    slack=st.integers(0, 15),
    seed=st.integers(0, 99),
)
def test_the_path_reaches_exactly_k_within_any_possible_budget(costs, k, slack, seed):
    X, rng = noise(30, 9), np.random.default_rng(seed)
    budget = costs[0] + sum(sorted(costs[1:])[: k - 1]) + slack
    groups = FeatureGroups.resolve(list(X), ["c0"], None, dict(zip(X, costs, strict=True)), budget)
    candidates = Candidates(groups, np.arange(9), np.arange(9), k)
    while candidates.size > k:
        kernel = rng.standard_normal((candidates.size, 2))
        candidates.shrink(
            Saliency(
                kernel, candidates.group_of_input, np.eye(candidates.size) if seed % 2 else None
            )
        )
    assert candidates.size == k
    assert 0 in candidates.members
    assert sum(costs[member] for member in candidates.members) <= budget


@pytest.mark.parametrize("method", ["neural", "orthogonal"])
def test_constraints_come_from_small_tables_on_the_command_line(workdir, method):
    X, y = planted()
    (workdir / "groups.csv").write_text("column,group\nc0,kit\nc1,kit\n")
    lines = [f"{name},{30 if name == 'c4' else 1}" for name in X.columns[2:]]
    (workdir / "costs.csv").write_text("\n".join(["name,price", "kit,5", *lines]))
    result = trained(
        f"{save_table(X, y)} --target label -k 3 --cv 2 --keep c9 --feature-groups groups.csv "
        f"--costs costs.csv --max-cost 10 --method {method}"
    )
    assert set(result["selected"]) == {"c0", "c1", "c7", "c9"}
    assert (result["k"], result["cost"]) == (3, 7)
    assert "Score against cost" in (workdir / "run/report.html").read_text("utf-8")
    run("kfs-export run -o panel.onnx")
    assert bare_session("panel.onnx")[1]["kfs.features"] == ["c0", "c1", "c7", "c9"]
