"""Run the thesis's experiment: four penalties on the same folds, each at its best strength."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy import stats

from kfs._core.result import UNPRUNED, Arm, Result, Score
from kfs._core.settings import PenaltyName
from kfs._crossval.search import Choice, Search

ALPHA_GRID = (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2)
PENALIZED: tuple[PenaltyName, ...] = ("frobenius", "l21", "l21m2")
MOST_REFINEMENTS = 10
CHOSEN_ON_REPORTED_FOLDS = (
    "In the comparison, each arm's alpha was chosen on the folds that are reported, as in the "
    "thesis, so its scores are optimistic. For a nested score, give --alpha A,B,... alone."
)


def compare(search: Search, alphas: Sequence[float]) -> Result:
    """Compare the arms, then train the settings' own penalty at its best strength."""
    arms = compare_arms(search, alphas)
    result = search.run([arms[search.settings.penalty].alpha])
    return replace(result, comparison=arms, warnings=(*result.warnings, CHOSEN_ON_REPORTED_FOLDS))


def compare_arms(search: Search, alphas: Sequence[float]) -> dict[str, Arm]:
    splits, grid = search.splits().values(), sorted(set(alphas), reverse=True)
    choices = [Choice("none", 0.0, None), *(Choice(n, a, None) for n in PENALIZED for a in grid)]
    trials = search.trials("Grid of alphas", choices)

    def best(penalty: PenaltyName) -> Choice:
        """Of equals, take the first that was tried: a step has to help to be taken."""
        return search.best({c: trials[c] for c in trials if c.penalty == penalty}, UNPRUNED)

    for _ in range(MOST_REFINEMENTS):
        if steps := [step for name in PENALIZED for step in _neighbours(best(name), trials)]:
            trials |= search.trials("Refining alpha", steps)

    test_to_train = float(np.mean([len(test) / len(train) for train, test in splits]))
    reference, arms = search.score(trials[best("frobenius")], UNPRUNED), dict[str, Arm]()
    for choice in map(best, ("none", *PENALIZED)):
        results = trials[choice]
        score, sparse_rate = search.score(results, UNPRUNED), fmean(r.sparse_rate for r in results)
        tests = (
            {} if choice.penalty == "frobenius" else paired_tests(score, reference, test_to_train)
        )
        arms[choice.penalty] = Arm(
            choice.alpha or 0.0, score, sparse_rate, search.score(results), tests
        )
    return arms


def paired_tests(score: Score, reference: Score, test_to_train: float) -> dict[str, float]:
    """Return one-sided paired t-tests that `score` is the higher; NaN if the differences don't
    vary.

    The corrected test allows for the overlap of the training sets (Nadeau and Bengio,
    "Inference for the Generalization Error").
    """
    differences = np.subtract(score.folds, reference.folds)
    differences = differences[np.isfinite(differences)]
    n, tests = len(differences), dict[str, float]()
    spread = differences.std(ddof=1) if n > 1 else 0.0
    for suffix, overlap in (("", 0.0), ("_corrected", test_to_train)):
        t = differences.mean() / (spread * np.sqrt(1 / n + overlap)) if spread > 1e-12 else np.nan
        tests |= {f"t{suffix}": float(t), f"p{suffix}": float(stats.t.sf(t, n - 1))}
    return tests


def _neighbours(best: Choice, trials: Iterable[Choice]) -> list[Choice]:
    """Return steps of ±10% from the best strength, less any that lead back to one already tried."""
    tried = np.array([choice.alpha for choice in trials if choice.penalty == best.penalty])
    steps = (float(f"{(best.alpha or 0) * factor:.4g}") for factor in (1.1, 0.9))
    return [best._replace(alpha=a) for a in steps if not np.isclose(tried, a, 0.02, atol=0).any()]
