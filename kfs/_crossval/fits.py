"""A fit is a unit of work. It learns on some rows, and returns plain values."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.result import PANEL, Final, Fold, SizeScore
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Reconstruction
from kfs._crossval.sizes import eligible
from kfs._encoding.sites import within_sites
from kfs._encoding.training_set import TrainingSet
from kfs._models.base import Models
from kfs._models.baselines import chance
from kfs._selection.method import Method, Sizes
from kfs._selection.screening import above_noise

FINAL = "final"
Outcome = TypeVar("Outcome")
# Yields each fit's position and outcome, as they finish.
Workers: TypeAlias = Callable[[Sequence["Fit[Any]"]], Iterator[tuple[int, Any]]]


@dataclass(frozen=True)
class Fit(Generic[Outcome]):
    split: str  # names the rows, such as "fold2"
    method: Method
    settings: Settings
    train: np.ndarray

    def learn(self, training: TrainingSet, data: Dataset) -> Outcome:
        """`data` scores the held-out rows: its family is the study's, whatever these rows chose."""
        raise NotImplementedError

    def visible(self, data: Dataset) -> Dataset:
        """Return the table with any further columns excluded that this fit may not read."""
        return data

    @property
    def seed(self) -> int:
        """It follows from the rows' name, so neither the workers nor a resume can change it."""
        entropy = [self.settings.seed, zlib.crc32(self.split.encode())]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    @property
    def name(self) -> str:
        """Name the fit uniquely within a run."""
        settings = self.settings
        strength = f"-{settings.penalty}-{settings.alpha!r}" if self.method.has_strength else ""
        return f"{self.split}-{type(self).__name__.lower()}{strength}"

    def _models(self, training: TrainingSet, sizes: Sizes) -> Models:
        sizes = sizes if self.method.has_sizes else Sizes()
        return self.method.models(training, self.settings, self.seed, sizes)


@dataclass(frozen=True)
class Trial(Fit[Fold]):
    """This fit returns the panel's outputs for held-out rows."""

    test: np.ndarray
    size: int | None

    def learn(self, training: TrainingSet, data: Dataset) -> Fold:
        return self._models(training, Sizes(self.size)).test(data, self.test, baselines=False)


@dataclass(frozen=True)
class BlockTrial(Trial):
    """This trial chooses from one block, and has the columns that must be kept too."""

    block: str

    def visible(self, data: Dataset) -> Dataset:
        others = np.flatnonzero(~self.settings.feature_groups.required_columns)
        others = np.setdiff1d(others, data.blocks[self.block])
        return replace(data, excluded=tuple(np.union1d(others, data.excluded).astype(int).tolist()))

    def learn(self, training: TrainingSet, data: Dataset) -> Fold:
        fold = super().learn(training, data)
        guess = np.tile(chance(training), (len(self.test), 1))  # for a selector that keeps nothing
        return replace(fold, outputs={PANEL: guess} | fold.outputs)


@dataclass(frozen=True)
class Assessment(Trial):
    """This trial's score is reported, so it has the baselines and the curve beside it."""

    def learn(self, training: TrainingSet, data: Dataset) -> Fold:
        return self._models(training, Sizes(self.size, curve=True)).test(
            data, self.test, baselines=True
        )


@dataclass(frozen=True)
class Curve(Fit[tuple[tuple[SizeScore, ...], ...]]):
    """This fit returns the scores that choose k, on each of the sets of held-out rows."""

    tests: tuple[np.ndarray, ...]

    def learn(self, training: TrainingSet, data: Dataset) -> tuple[tuple[SizeScore, ...], ...]:
        models = self._models(training, Sizes(curve=True))
        models = replace(models, on_curve=eligible(models.on_curve, data.n_rows))
        return tuple(models.curve(data, test) for test in self.tests)


@dataclass(frozen=True)
class Refit(Fit[Final]):
    """This fit returns the models themselves."""

    sizes: Sizes

    def learn(self, training: TrainingSet, data: Dataset) -> Final:
        models = self._models(training, self.sizes)
        marks = _above_noise(training, models.chosen)
        return Final(models.panel(), tuple(models.curve_panels()), models.sparse_rate, marks)


def _above_noise(training: TrainingSet, chosen: Selection) -> np.ndarray:
    """Mask the chosen columns that can be told from noise, whichever method chose them."""
    if chosen.above_noise is not None:
        return chosen.above_noise
    if isinstance(training.data.target, Reconstruction) or not len(chosen.columns):
        return np.ones(len(chosen.columns), bool)
    return above_noise(within_sites(training), chosen.columns)


@dataclass(frozen=True)
class Resample(Fit[np.ndarray]):
    """This fit returns only the selected columns."""

    size: int | None

    def learn(self, training: TrainingSet, data: Dataset) -> np.ndarray:
        return self._models(training, Sizes(self.size)).chosen.columns


@dataclass(frozen=True)
class HalfRanking(Fit[np.ndarray]):
    def learn(self, training: TrainingSet, data: Dataset) -> np.ndarray:
        return self.method.rankings(within_sites(training), self.settings, self.seed)


def perform(fit: Fit[Outcome], data: Dataset) -> Outcome:
    training = TrainingSet.of(fit.visible(data), fit.train, fit.settings)
    if not len(fit.settings.feature_groups.usable(training.schema.varying)):
        raise InputError(f"No usable column varies in the training rows of {fit.split}.")
    return fit.learn(training, data)
