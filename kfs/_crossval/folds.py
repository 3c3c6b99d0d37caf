"""Draw folds and resamples that respect classes, subjects and time."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata
from sklearn import model_selection

from kfs._core.dataset import Dataset, Sites
from kfs._core.errors import InputError

Split = tuple[np.ndarray, np.ndarray]
FEWEST_IN_CLASS = 3  # one to test, and two to learn from
MOST_SITE_FOLDS = 10
TIME_BLOCKS = 20  # of which a half takes ten


@dataclass(frozen=True)
class Folds:
    count: int = 5
    shuffle: bool = True
    seed: int = 0
    given: tuple[Split, ...] = ()  # the user's own outer folds
    repeats: int = 1

    @property
    def runs_forward(self) -> bool:
        """Tell whether each of the given folds trains on earlier rows only."""
        return bool(self.given) and all(train.max() < test.min() for train, test in self.given)

    def refuse_leaks(self, data: Dataset) -> None:
        """Refuse given folds that ignore the subjects or the times that were given beside them."""
        groups, time = data.groups, data.time
        for number, (train, test) in enumerate(self.given, 1):
            if groups is not None and (parted := len(np.intersect1d(groups[train], groups[test]))):
                raise InputError(
                    f"Fold {number} of cv has {parted:,} subject(s) of groups on both sides, which "
                    "would flatter the score. Give cv as a number, or as a splitter that keeps "
                    "groups whole, such as GroupKFold."
                )
            if time is not None and len(test) and (time[train] > time[test].min()).any():
                raise InputError(
                    f"Fold {number} of cv trains on rows that come after its test rows in time, "
                    "which would flatter the score. Give cv as a number, or sort the rows by time "
                    "and use TimeSeriesSplit."
                )

    def suited_to(self, data: Dataset) -> "Folds":
        """Take fewer folds if that lets each of them test every class."""
        counts = range(self.count, 1, -1) if data.target.classes else ()
        return replace(
            self, count=next((n for n in counts if not data.target.shortage(n)), self.count)
        )

    def check(self, data: Dataset) -> None:
        """Refuse data that can't fill this many folds."""
        if data.sites and (self.given or data.time is not None):
            raise InputError("The sites are the folds. Leave out the times, and any splitter.")
        if self.repeats > 1 and (data.sites or data.time is not None or not self.shuffle):
            raise InputError(
                "Every repeat would have the same folds, since they follow the sites or the rows' "
                "order. Leave out --repeats."
            )
        if self.given:
            return
        if data.sites:
            return _check_sites(data, data.sites)
        if self.count < 2:
            raise InputError(f"Cross-validation needs at least 2 folds, not {self.count}.")
        if rare := data.target.shortage(self.count):
            raise InputError(
                f"{rare}, which is too few for {self.count} folds. "
                + ("Merge or remove that class." if data.target.classes else "Use fewer (--cv).")
            )
        most, what = self._capacity(data, np.arange(data.n_rows))
        if most < self.count:
            raise InputError(f"{what} are too few for {self.count} folds. Use fewer (--cv).")

    def describe(self, data: Dataset) -> str:
        if self.given:
            return f"{len(self.given)} folds, as they were given"
        if data.sites:
            count, how = len(data.sites.names), f"each of the {len(data.sites.names)} sites"
            how = how if count <= MOST_SITE_FOLDS else f"some of the {count:,} sites"
            return f"{min(count, MOST_SITE_FOLDS)} folds, which hold out {how} in turn"
        parts = [f"{self.count} folds", *[f"dealt {self.repeats} times"] * (self.repeats > 1)]
        if data.time is not None:
            parts.append("in time order, each trained on its past")
        else:
            parts.append("shuffled" if self.shuffle else "unshuffled")
            if data.target.strata(np.arange(data.n_rows)).any():
                parts.append("stratified")
        if data.groups is not None:
            parts.append(f"keeping each of {len(np.unique(data.groups)):,} subjects on one side")
        return ", ".join(parts)

    def outer(self, data: Dataset) -> list[Split]:
        count = MOST_SITE_FOLDS if data.sites else self.count
        seeds = ((self.seed + 1_000_003 * repeat) % 2**32 for repeat in range(self.repeats))
        dealt = (replace(self, count=count, seed=seed) for seed in seeds)
        return list(self.given) or [
            s for each in dealt for s in each.split(data, np.arange(data.n_rows))
        ]

    def split(self, data: Dataset, rows: np.ndarray) -> list[Split]:
        """Split `rows`, into fewer folds if they can't fill them all."""
        if data.sites and len(np.unique(sites := data.sites.codes[rows])) > 1:
            return _by_site(data, rows, sites, self.count)
        most, what = self._capacity(data, rows)
        count = min(self.count, most)
        if count < 2:
            raise InputError(f"{what} are too few to choose k or alpha from. Give it yourself.")
        groups = None if data.groups is None else data.groups[rows]
        if data.time is not None:
            splits = _past_and_future(data.time[rows], groups, count)
        else:
            splits = self._deal(data.target.strata(rows), groups, count)
        rows = rows.astype(np.int32 if data.n_rows < 2**31 else np.int64)
        return [(rows[train], rows[test]) for train, test in splits if len(test)]

    def _deal(self, classes: np.ndarray, groups: np.ndarray | None, count: int) -> list[Split]:
        order = {"shuffle": self.shuffle, "random_state": self.seed if self.shuffle else None}
        sizes = np.bincount(classes)
        stratify = np.count_nonzero(sizes) > 1 and sizes.max() >= count
        if groups is None:
            kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
        else:
            kind = model_selection.StratifiedGroupKFold if stratify else model_selection.GroupKFold
        with warnings.catch_warnings():  # `check` speaks of rare classes, and by name
            warnings.filterwarnings("ignore", "The least populated class")
            return list(kind(count, **order).split(classes, classes, groups))

    @staticmethod
    def _capacity(data: Dataset, rows: np.ndarray) -> tuple[int, str]:
        if data.time is not None:
            n_times = len(np.unique(data.time[rows]))
            return n_times - 1, f"{n_times} different times"
        if data.groups is not None:
            n_groups = len(np.unique(data.groups[rows]))
            return n_groups, f"{n_groups} subjects"
        return len(rows) // 2, f"{len(rows)} rows (n_samples={len(rows)})"


def _check_sites(data: Dataset, sites: Sites) -> None:
    if len(sites.names) < 2:
        raise InputError(f"{sites.column!r} has only one site, and holding one out takes two.")
    values = data.target.values
    if not any(
        len(np.unique(values[sites.codes == code], axis=0)) > 1 for code in np.unique(sites.codes)
    ):
        raise InputError(
            f"The target never varies within a site of {sites.column!r}, so a marker can't be told "
            "from a difference between sites. If these are subjects, name them with --group."
        )


def _by_site(data: Dataset, rows: np.ndarray, sites: np.ndarray, most: int) -> list[Split]:
    """A subject who was seen at the site that is held out is no part of the training."""
    splits, splitter = [], model_selection.GroupKFold(min(most, len(np.unique(sites))))
    for train, test in splitter.split(rows, groups=sites):
        if data.groups is not None:
            train = train[~np.isin(data.groups[rows[train]], data.groups[rows[test]])]
        if len(train) < 2:
            raise InputError("The sites share nearly all their subjects, so none can be held out.")
        splits.append((rows[train], rows[test]))
    return splits


def half_sample(data: Dataset, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rows of a random half of each class's subjects, rounded up."""
    classes, subjects = data.target.strata(rows), rows if data.groups is None else data.groups[rows]
    if data.groups is None and data.time is not None:  # neighbours in time are alike
        subjects = (rankdata(data.time[rows], "min") - 1) * TIME_BLOCKS // len(rows)
    distinct, first_rows = np.unique(subjects, return_index=True)
    chosen = []
    for stratum in np.unique(classes[first_rows]):
        members = distinct[classes[first_rows] == stratum]
        chosen.append(rng.choice(members, (len(members) + 1) // 2, replace=False))
    return rows[np.isin(subjects, np.concatenate(chosen))]


def paired_halves(
    data: Dataset, rows: np.ndarray, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return `count` halves, rounded up to pairs. The second of a pair has the other rows."""
    firsts = [half_sample(data, rows, rng) for _ in range((count + 1) // 2)]
    pairs = [(first, np.setdiff1d(rows, first)) for first in firsts]
    if any(len(second) < 2 for _, second in pairs):
        raise InputError(f"{len(rows)} rows are too few to halve. Choose k in place of an FDR.")
    return [half for pair in pairs for half in pair]


def _past_and_future(time: np.ndarray, groups: np.ndarray | None, count: int) -> list[Split]:
    """Each fold tests on one period, and trains on all that came before. Ties stay together."""
    moments, moment = np.unique(time, return_inverse=True)
    splits = []
    for number, (past, period) in enumerate(model_selection.TimeSeriesSplit(count).split(moments)):
        train, test = moment <= past[-1], (moment >= period[0]) & (moment <= period[-1])
        if groups is not None:
            if np.isin(groups[train], groups[test]).mean() > 0.5:
                # The subjects are followed all along, so each period tests a share of them.
                present = np.unique(groups[test])
                test &= np.isin(groups, present[number % len(present) :: count])
            train &= ~np.isin(groups, groups[test])
        if train.sum() < 2:
            raise InputError(
                "A fold has no past to train on, once the subjects of its test period are left "
                "out. Use fewer folds (--cv), or only one of --time and --group."
            )
        splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    return splits
