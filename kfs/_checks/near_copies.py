"""Find subjects that nothing marks: many small sets of rows, each far from all the other rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from kfs._checks.profiles import SURE, Profiles, directions, whitened, z_score
from kfs._checks.signs import FEWEST_SUBJECTS, WIDE
from kfs._core.matrix import sample_rows

LEAF_ROWS = 3000  # are clustered at once, which takes their square in time
PASSES = 3  # over a larger table, each with other leaves
QUERIES = 200
NEAR, FAR = slice(2), slice(9, 20)  # among a row's neighbours
NEAREST = 0.03  # of the usual distance: closer rows count as equal


class _Surroundings(NamedTuple):
    """Hold what lies around each of some rows."""

    sibling: np.ndarray  # the nearest row of its own group
    stranger: np.ndarray  # the nearest of the others
    gap: np.ndarray  # the log of the stranger's distance over the mean distance of its own group
    isolation: np.ndarray  # that gap, over the one between the nearest strangers


def near_copies(profiles: Profiles) -> np.ndarray | None:
    """Return a code for each row's subject, if the rows show subjects."""
    if len(profiles) < 2 * FEWEST_SUBJECTS or is_coarse(profiles.x, len(profiles)):
        return None
    # Whitening hides subtypes, and so it hides a few subjects with many rows too.
    views = [(whitened(profiles.z), True), (profiles.z, False)]
    for z, is_white in views[: 1 + (profiles.z.shape[1] >= WIDE)]:
        points = as_points(z)
        if not _is_worth_clustering(points, profiles, is_white):
            continue
        for groups in _clusterings(points, profiles):
            if _are_subjects(points, groups, profiles, is_white):
                return groups
    return _faint_subjects(as_points(views[0][0]), profiles)


def is_coarse(x: np.ndarray, n_rows: int) -> bool:
    """Tell whether the columns could take so few values that strangers may have equal rows."""
    steps = np.nan_to_num(np.diff(np.sort(x[:500], axis=0), axis=0))
    finest = steps.min(axis=0, where=steps > 0, initial=np.inf)
    # Copies leave few values too, but not on a grid.
    n_steps = np.minimum(steps.sum(axis=0) / finest, np.count_nonzero(steps, axis=0) ** 1.5)
    return bool(np.log1p(n_steps).sum() < 3 * np.log(n_rows))


def as_points(z: np.ndarray) -> np.ndarray:
    """Scale the rows to length 1, or to 1 on average where their lengths tell them apart."""
    return directions(z) if z.shape[1] >= 15 else z / np.sqrt(np.square(z).sum() / len(z))


def distances(some: np.ndarray, points: np.ndarray) -> np.ndarray:
    squares = -2 * some @ points.T
    squares += np.square(some).sum(axis=1)[:, None]
    squares += np.square(points).sum(axis=1)
    return np.sqrt(np.maximum(squares, NEAREST**2, out=squares), out=squares)


def joined(n_rows: int, *groupings: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return rows that share a code in any grouping, which is some rows and their codes."""
    rows = np.concatenate([rows for rows, _ in groupings])
    leaders = np.concatenate([_leaders(*grouping) for grouping in groupings])
    links = sparse.coo_array((np.ones(len(rows), bool), (rows, leaders)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1]


def _leaders(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    _, firsts, code = np.unique(codes, return_index=True, return_inverse=True)
    return rows[firsts[code]]


def _faint_subjects(points: np.ndarray, profiles: Profiles) -> np.ndarray | None:
    """Find sets too faint to stand apart, whose rows still give each other's target away.

    A real signal, a subtype or a small class reaches well beyond a row's nearest neighbours.
    """
    if points.shape[1] < WIDE or len(points) < 4 * FAR.stop or not profiles.y.shape[1]:
        return None
    rng = np.random.default_rng(0)
    queries = sample_rows(len(points), 2 * QUERIES, rng)

    def neighbours(unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alike = unit[queries] @ unit.T
        alike[np.arange(len(queries)), queries] = -np.inf
        nearest = np.argpartition(alike, -FAR.stop, axis=1)[:, -FAR.stop :]
        found = np.take_along_axis(alike, nearest, axis=1)
        return np.take_along_axis(nearest, np.argsort(-found), axis=1), -np.sort(-found)

    nearest = neighbours(directions(points))[0]
    agreement = np.column_stack([profiles.agreement(queries, rows) for rows in nearest.T])
    near, far = agreement[:, NEAR].mean(axis=1), agreement[:, FAR].mean(axis=1)
    if z_score(near, far) < 2 * SURE or far.mean() > near.mean() / 5:
        return None
    own = neighbours(profiles.unit)[1]
    by_chance = neighbours(directions(rng.permuted(profiles.unit, axis=0)))[1]
    near_excess, far_excess = (
        own[:, at].mean() / by_chance[:, at].mean() - 1 for at in (NEAR, FAR)
    )
    if far_excess > near_excess / 3:
        return None
    # Rows join while they are, on average, as alike as far neighbours are by chance.
    height = np.sqrt(2 - 2 * by_chance[:, FAR].mean())
    leaves = _leaves(points, np.arange(len(points)), rng)
    cuts = (
        (rows, fcluster(_tree(directions(points[rows])), height, "distance")) for rows in leaves
    )
    return joined(len(points), *cuts)


def _is_worth_clustering(points: np.ndarray, profiles: Profiles, is_white: bool) -> bool:
    """Take a quick look at a few rows' neighbours. Most tables fail it."""
    queries = sample_rows(len(points), QUERIES, np.random.default_rng(0))
    apart = distances(points[queries], points)
    apart[np.arange(len(queries)), queries] = np.inf
    depth = min(len(points) // 4, 100)
    nearest = apart.argmin(axis=1)
    ordered = np.log(np.sort(np.partition(apart, 2 * depth, axis=1)[:, : 2 * depth + 1], axis=1))
    # Among evenly spread rows, the log of the distance grows as the log of the rank does, and
    # `excess` is about 1.
    growth = (ordered[:, -1] - ordered[:, depth]) / np.log(2)
    excess = (ordered[:, depth] - ordered[:, 0]) / np.log(depth + 1) / np.maximum(growth, 1e-4)
    if not is_white:
        return bool(np.median(excess) > 2)
    shares_target = profiles.y.shape[1] and profiles.agreement(queries, nearest).mean() > 0.6
    return bool(np.quantile(excess, 0.9) > 4 or np.median(excess) > (1.2 if shares_target else 1.8))


def _clusterings(points: np.ndarray, profiles: Profiles) -> Iterator[np.ndarray]:
    """Return average linkage, cut where the clusters last longest; and before that, any coarser
    cut.
    """
    rng, n_rows = np.random.default_rng(0), len(points)
    leaves = [
        leaf
        for _ in range(1 if n_rows <= LEAF_ROWS else PASSES)
        for leaf in _leaves(points, np.arange(n_rows), rng)
    ]
    trees = [_tree(points[leaf]) for leaf in leaves[:1]]
    for height in _heights(trees[0], profiles, leaves[0]):
        trees += [_tree(points[leaf]) for leaf in leaves[len(trees) :]]
        cut = (fcluster(tree, height, "distance") for tree in trees)
        yield joined(n_rows, *zip(leaves, cut, strict=True))


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    if len(rows) <= LEAF_ROWS:
        return [rows]
    order = np.argsort(points[rows] @ rng.standard_normal((points.shape[1],), np.float32))
    return [leaf for half in np.array_split(rows[order], 2) for leaf in _leaves(points, half, rng)]


def _tree(points: np.ndarray) -> np.ndarray:
    return linkage(squareform(distances(points, points), checks=False), "average")


def _heights(tree: np.ndarray, profiles: Profiles, rows: np.ndarray) -> list[float]:
    """A cluster is worth its rows, times the log of how much further it lasts unmerged."""
    n_rows, heights, children = len(rows), np.log(tree[:, 2]), tree[:, :2].astype(int)
    parents = np.full(2 * n_rows - 1, n_rows - 2)
    parents[children] = np.arange(n_rows - 1)[:, None]
    parents = parents[n_rows:]
    worth = (tree[:, 3] - 1) * np.minimum(heights[parents] - heights, 1)
    lasting = np.cumsum(worth - np.bincount(parents, worth, n_rows - 1))
    n_clusters = np.cumsum(1 - np.bincount(parents, minlength=n_rows - 1))
    best = int(np.where(n_clusters >= FEWEST_SUBJECTS // 2, lasting, 0).argmax())

    # Replicates may lie within visits. A later lull in the merges is then the subjects.
    window = max(2, n_rows // 50)
    later = np.arange(best + window, n_rows - FEWEST_SUBJECTS - window)
    if not (len(later) and profiles.y.shape[1]):
        return [tree[best, 2]]
    lull = later[((heights[later + window] - heights[later]) * later).argmax()]
    lull += np.diff(heights[lull : lull + window + 1]).argmax()
    member = np.arange(2 * n_rows - 1)
    for merge, child in enumerate(children[:, 0]):
        member[n_rows + merge] = member[child]
    first, second = rows[member[children[best + 1 : lull + 1]]].T
    is_one_target = profiles.agreement(first, second).mean() > 0.9
    return [tree[at, 2] for at in ([lull, best] if is_one_target else [best])]


def _are_subjects(
    points: np.ndarray, groups: np.ndarray, profiles: Profiles, is_white: bool
) -> bool:
    sizes = np.bincount(groups)
    repeated, n_sets = np.flatnonzero(sizes[groups] > 1), int((sizes > 1).sum())
    if (
        2 * n_sets < FEWEST_SUBJECTS
        or len(sizes) < FEWEST_SUBJECTS
        or 4 * sizes.max() > len(groups)
    ):
        return False
    rows = repeated[sample_rows(len(repeated), 2 * QUERIES, np.random.default_rng(0))]
    siblings, strangers, gap, isolation = _surroundings(points, groups, rows)

    def share(is_counted: np.ndarray) -> float:
        return float(is_counted.mean()) * len(repeated) / len(groups)

    if not is_white:
        return share(isolation > 2) > 0.8 and n_sets >= FEWEST_SUBJECTS
    within, between = profiles.agreement(rows, siblings), profiles.agreement(rows, strangers)
    # A real signal would fade smoothly with the distance.
    alone_agree = within.mean() > max(0.8, between.mean() + 0.4) and z_score(within, between) > SURE
    is_wide = points.shape[1] >= WIDE  # in fewer columns, two categories make sets that stand apart
    is_copy = (gap > (1 if is_wide else 2)) & (isolation > 2)
    if share(is_copy) > 0.15 and within[is_copy].mean() > 0.9:
        return True
    return is_wide and bool(
        share(isolation > 1) > 0.6 or (share(isolation > 0.3) > 0.35 and alone_agree)
    )


def _surroundings(points: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> _Surroundings:
    apart, each = distances(points[rows], points), np.arange(len(rows))
    is_own = groups[rows, None] == groups
    sizes = is_own.sum(axis=1)
    apart[each, rows] = 0
    own_distance = (apart * is_own).sum(axis=1) / (sizes - 1)
    apart[each, rows] = np.inf
    siblings = np.where(is_own, apart, np.inf).argmin(axis=1)
    apart[is_own] = np.inf
    depth = np.minimum(np.maximum(10, 3 * sizes), (len(points) - sizes) // 2)
    ordered = np.sort(np.partition(apart, depth.max(), axis=1)[:, : depth.max() + 1], axis=1)
    gap, spread = np.log(ordered[:, 0] / own_distance), np.log(ordered[each, depth] / ordered[:, 0])
    return _Surroundings(siblings, apart.argmin(axis=1), gap, gap / np.maximum(spread, 1e-3))
