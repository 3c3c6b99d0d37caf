"""Give every column a q-value, from the order in which random halves of the data rank them.

The score is that of integrated path stability selection (Melikechi and Miller). Their bound on
the false positives gives way to a simulation, which also holds for tables of few columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import stats

from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups
from kfs._core.result import Result
from kfs._core.selection import Selection
from kfs._crossval.added_value import AddedValue
from kfs._crossval.fits import FINAL, HalfRanking
from kfs._crossval.folds import paired_halves
from kfs._crossval.search import Search
from kfs._encoding.sites import within_sites
from kfs._encoding.training_set import TrainingSet

HALVES = 30
LONGEST = 100  # the path counts up to this many groups, and at most half of them
SIMULATED = 20_000  # useless columns
FEW_GROUPS = 200  # among more, a column's rank follows from its own strength
MARGIN = 2.0  # as a column has more than one try, and real ones are less alike than simulated
CONTENDING = 4.0  # a column that more useless ones would match isn't worth a second test
TESTED_ALONE = 10
NARROW = 60  # inputs


def check_level(fdr: object) -> None:
    if not isinstance(fdr, float | np.floating) or not 0 < fdr < 1:
        raise InputError(f"The false discovery rate is {fdr!r}. Give a share, such as 0.1.")


@dataclass(frozen=True)
class Discoveries:
    """Hold one value for each column, which a group shares."""

    q_values: np.ndarray  # NaN for those that must be kept, and aren't tested
    scores: np.ndarray
    rankings: Sequence[np.ndarray]  # of the halves

    def selection(self, fdr: float, groups: FeatureGroups) -> Selection:
        columns = np.flatnonzero(~(self.q_values > fdr))
        members, shares = np.unique(groups.of_column[columns]), self.scores[columns] + 1e-30
        size, cost = len(members) - groups.n_uncounted, groups.cost(members)
        return Selection(
            columns, shares / shares.sum(), size, cost, True, np.full(len(columns), True)
        )


def run_at_level(search: Search, fdr: float, n_halves: int) -> Result:
    """Score the whole procedure: each fold makes its own discoveries, from its training rows."""
    row_sets = {name: train for name, (train, _) in search.splits().items()}
    found = discover_in(search, row_sets | {FINAL: np.arange(search.data.n_rows)}, n_halves)
    groups = search.settings.feature_groups
    result = search.run_given({name: each.selection(fdr, groups) for name, each in found.items()})
    return replace(result, q_values=found[FINAL].q_values)


def discover_in(
    search: Search, row_sets: Mapping[str, np.ndarray], n_halves: int
) -> dict[str, Discoveries]:
    """Find the discoveries in each set of rows, from the rankings of its halves."""
    data, settings, fits = search.data, search.settings, {}
    for name, rows in row_sets.items():
        halves = paired_halves(data, rows, n_halves, np.random.default_rng(settings.seed))
        fits[name] = [
            search.fit(HalfRanking, search.given, f"{name}.half{n}", half)
            for n, half in enumerate(halves, 1)
        ]
    return {
        name: discover(
            rankings,
            within_sites(TrainingSet.of(data, row_sets[name], settings)),
            settings.feature_groups,
        )
        for name, rankings in search.runner.run_groups("Ranking halves", fits).items()
    }


def discover(
    rankings: Sequence[np.ndarray], training: TrainingSet, groups: FeatureGroups
) -> Discoveries:
    """A half's ranking has a row for each ranker: every column's place, or infinity.

    The halves come in complementary pairs. A column passes on its best ranker's score.
    """
    usable = groups.usable(training.schema.varying)
    tested = usable[~groups.required[usable]]
    q, scores = np.where(groups.required, np.nan, 1.0), np.zeros(len(groups.names))
    if len(tested):
        ranks = [[_group_ranks(row, groups, tested) for row in ranking] for ranking in rankings]
        scores[tested] = _scores(np.array(ranks), len(tested)).max(axis=0)
        false = _expected_false(scores[tested], len(tested), len(rankings))
        if np.isin(groups.of_column[training.schema.column], usable).sum() <= NARROW:
            # Among a few columns a high rank is no feat, but each can be tested beside all others.
            p_values = AddedValue(tested, training, groups).beside_all()
            false = np.minimum(false, MARGIN * len(tested) * p_values)
        else:
            # Near-copies share a high rank among them, so the best are also tested on their own.
            best = np.argsort(-scores[tested], kind="stable")[:TESTED_ALONE]
            p_values = AddedValue(tested[best], training, groups).alone()
            false[best] = np.minimum(false[best], MARGIN**2 * len(tested) * p_values)
        # A column that only correlates with a real one ranks high too.
        contenders = np.argsort(false, kind="stable")[: np.count_nonzero(false < CONTENDING)]
        if len(contenders):
            p_values = AddedValue(tested[contenders], training, groups).beside_relatives()
            false[contenders] = np.fmax(false[contenders], p_values * len(contenders))
        q[tested] = stats.false_discovery_control((false / len(tested)).clip(max=1))
    return Discoveries(q[groups.of_column], scores[groups.of_column], rankings)


def _group_ranks(ranking: np.ndarray, groups: FeatureGroups, tested: np.ndarray) -> np.ndarray:
    best = np.full(len(groups.names), np.inf)
    np.minimum.at(best, groups.of_column, ranking)
    return np.where(np.isfinite(best[tested]), stats.rankdata(best[tested], "max"), np.inf)


def _scores(ranks: np.ndarray, n_groups: int) -> np.ndarray:
    """Return ∫ (2π − 1)₊³ over log k, where π is the share of the halves that rank a column within
    k.
    """
    sizes = np.arange(1, max(1, min(LONGEST, n_groups // 2)) + 1)
    total = sum((2 * (ranks <= k).mean(axis=0) - 1).clip(0) ** 3 / k for k in sizes)
    return np.asarray(total)


def _expected_false(scores: np.ndarray, n_groups: int, n_halves: int) -> np.ndarray:
    """Return, for each score, how many useless columns would reach it."""
    null_scores, counts = _useless_columns(n_groups, n_halves)
    below = np.searchsorted(null_scores, scores - 1e-12)
    reaching = np.r_[np.cumsum(counts[::-1])[::-1], 0][below]
    return np.where(scores > 0, MARGIN * (reaching + counts.min()), n_groups)


@lru_cache(maxsize=4)
def _useless_columns(n_groups: int, n_halves: int) -> tuple[np.ndarray, np.ndarray]:
    """Return their ascending scores, and how many columns of one table each stands for.

    By chance, a useless column has a normal z in the whole table, and z ± noise in two halves.
    Ranking by that is as steady as chance can be, so a noisier method errs on the safe side.
    """
    rng = np.random.default_rng(0)
    if n_groups <= FEW_GROUPS:
        z = rng.standard_normal((SIMULATED // n_groups, n_groups))
        counts = np.full(z.size, 1 / len(z))
    else:
        z, step = np.linspace(0, 7, SIMULATED, retstep=True)
        counts = n_groups * 2 * stats.norm.pdf(z) * step
    noise = rng.standard_normal(((n_halves + 1) // 2, *z.shape))
    strengths = np.abs(np.r_[z + noise, z - noise][:n_halves]) / np.sqrt(2)
    if n_groups <= FEW_GROUPS:
        ranks = stats.rankdata(-strengths, axis=-1).reshape(n_halves, -1)
    else:
        ranks = 1 + rng.binomial(n_groups - 1, 2 * stats.norm.sf(strengths))
    scores = _scores(ranks, n_groups)
    order = np.argsort(scores)
    return scores[order], counts[order]
