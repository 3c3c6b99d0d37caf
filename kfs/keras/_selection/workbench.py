"""Train a copy of a model: decide where its training starts and stops, and hand over the result."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np

from kfs._core.recipe import BATCH_SIZE
from kfs._elimination.candidates import Candidates
from kfs.keras._selection import recipe
from kfs.keras._selection.rows import Rows
from kfs.keras._selection.scores import HeldOutScore, mean_loss, score
from kfs.keras._selection.standardized import Standardized
from kfs.keras._selection.starting import cut_back, initialise
from kfs.keras._selection.tuner import State, Tuner
from kfs.keras._surgery.cut import cut
from kfs.keras._surgery.origin import Origin
from kfs.keras._surgery.structure import Structure

# A narrower copy takes a new trace, which costs more than masking fewer features does.
_WORTH_CUTTING = 200


class Split(NamedTuple):
    training: Rows
    held_out: Rows
    everything: Rows  # all of X that can be trained on


class Plan(NamedTuple):
    """This records how a refit went, so that it can be repeated on more rows."""

    afresh: bool  # from new weights, and not from the user's
    decay: float = 0.0
    noise: float = 0.0
    n_steps: int = 0


class Refit(NamedTuple):
    loss: float  # on the held-out rows
    plan: Plan
    state: State


class Workbench:
    """`features` are the copy's own, as positions among those of the user's model. So are all
    `kept` here."""

    def __init__(
        self,
        structure: Structure,
        origin: Origin,
        compiled: keras.Model,
        split: Split,
        rng: np.random.Generator,
        features: np.ndarray | None = None,
    ) -> None:
        self._origin, self._compiled, self.split, self._rng = origin, compiled, split, rng
        self.features = np.arange(structure.n_features) if features is None else features
        self.feature_of_lane = self.features[structure.lanes.owner]
        self.net = Standardized(structure, compiled, split.everything, rng)
        self.tuner = Tuner(self.net, split.training, rng)
        self._given = self.tuner.state()

    def narrowed(self, kept: np.ndarray) -> "Workbench":
        """Return one that is quicker for these features, or this one."""
        structure, n_dropped = self.net.structure, len(self.features) - len(kept)
        is_plain = structure.is_table and not (structure.is_named or self.net.centres)
        is_worth_it = n_dropped >= max(_WORTH_CUTTING, 2 * len(kept))
        if not (is_plain and is_worth_it) or self.split.everything.is_streamed:
            return self
        places = np.searchsorted(self.features, kept)
        narrow = Structure(self.compact(kept, self._given))
        split = Split(*Rows.with_columns(self.split, places))
        return Workbench(narrow, self._origin, self._compiled, split, self._rng, kept)

    def compact(self, kept: np.ndarray, state: State) -> keras.Model:
        """Any other features that `state` reads are replaced by what these predict of them."""
        self._start_from(state, kept)
        net, places = self.net, np.searchsorted(self.features, kept)
        return cut(net.structure, places, self._origin.narrowed(kept), net.weights(), net.centres)

    def start(self, kept: np.ndarray, rows: Rows, afresh: bool) -> None:
        self.tuner.rows = rows
        self._start_from(self._given, kept, afresh)
        if afresh:
            initialise(self.tuner, self.net, self._rng)

    def warm_up(self, candidates: Candidates) -> None:
        """Train from the user's weights, and again with outsized rows cut back. Go on from the
        better result, and let later refits start where it did.

        In a model trained on unscaled columns, the rows of the large ones are mostly leftover
        initial noise, which would take thousands of steps to unlearn.
        """
        tuner = self.tuner
        tuner.calibrate()
        starts = [tuner.state()]
        if cut_back(self.net):
            tuner.calibrate()
            starts.append(tuner.state())
        results = []
        for state in starts:
            tuner.restart(state)
            tuner.run_penalised(recipe.WARM_UP, candidates)
            results.append((tuner.loss(), state, tuner.state()))
        _, self._given, trained = min(results, key=lambda result: result[0])
        tuner.restart(trained)

    def refit_afresh(self, kept: np.ndarray) -> Refit:
        """Refit from new weights, plain or regularised."""
        plain = self.refit_until_best(kept, Plan(afresh=True))
        root = math.sqrt(len(self.split.training))
        if self.tuner.takes_noise:
            noise = min(recipe.CLASS_NOISE / root, recipe.MOST_NOISE)
            noisy = self.refit_until_best(kept, Plan(True, noise=noise))
            # On a few rows that it happens to get right, overconfidence looks like skill.
            self.start(kept, self.split.training, afresh=True)
            margin = recipe.CLASS_MARGIN / math.sqrt(len(self.split.held_out)) * self.tuner.loss()
            return plain if plain.loss < noisy.loss - margin else noisy
        if plain.plan.n_steps > self.most_steps / 2:  # it hardly overfits
            return plain
        decayed = self.refit_until_best(kept, Plan(True, decay=recipe.NUMBER_DECAY / root))
        return plain if plain.loss < decayed.loss else decayed

    def refit_until_best(self, kept: np.ndarray, plan: Plan) -> Refit:
        """Train without the penalty while the held-out loss falls."""
        checked = self.split.held_out.spread(recipe.MOST_HELD_OUT)
        best, (times, more) = None, recipe.PATIENCE
        for n_steps, state in self._refit(kept, self.split.training, plan):
            self.tuner.load(state)
            loss = mean_loss(self.tuner.evaluate, checked)
            if best is None or loss < best.loss:
                best = Refit(loss, plan._replace(n_steps=n_steps), state)
            elif n_steps > times * best.plan.n_steps + more:
                break
        assert best is not None
        return best

    def refit_on_everything(self, kept: np.ndarray, plan: Plan) -> State:
        states = self._refit(kept, self.split.everything, plan)
        return next(state for n_steps, state in states if n_steps >= plan.n_steps)

    def score(self, kept: np.ndarray, state: State) -> HeldOutScore:
        self._start_from(state, kept)
        return score(self.tuner.evaluate, self.split.held_out, self._compiled)

    @property
    def most_steps(self) -> int:
        rows = self.split.training
        steps = math.inf if rows.is_streamed else recipe.REFIT_EPOCHS * len(rows) // BATCH_SIZE
        return int(np.clip(steps, *recipe.REFIT_STEPS))

    def _refit(self, kept: np.ndarray, rows: Rows, plan: Plan) -> Iterator[tuple[int, State]]:
        """Train for ever more steps at a falling rate, and yield their number and the weights to
        check.
        """
        self.start(kept, rows, plan.afresh)
        if not plan.afresh:
            yield 0, self.tuner.state()
        rates, done, n_checks = np.linspace(recipe.RATE, 0, self.most_steps), 0, 0
        latest = deque([self.tuner.state()], recipe.AVERAGED)
        least = recipe.LEAST_CLASS_STEPS if plan.afresh and self.tuner.takes_noise else 0
        while done < len(rates):
            later = min(round(done * recipe.CHECK_GROWTH), done + recipe.MOST_BETWEEN_CHECKS)
            end = min(max(later, recipe.FIRST_CHECK), len(rates))
            self.tuner.load(latest[-1])
            self.tuner.run(rates[done:end], plan.decay, plan.noise)
            latest.append(self.tuner.state())
            done = end
            n_checks += 1
            if done == len(rates):  # the rate has fallen to zero, so there is no noise to average
                yield done, latest[-1]
            elif n_checks >= recipe.AVERAGED and done >= least:
                yield done, _mean(list(latest))

    def _start_from(self, state: State, kept: np.ndarray, forgetting: bool = False) -> None:
        self.tuner.restart(state)
        lanes = np.flatnonzero(np.isin(self.feature_of_lane, kept))
        self.tuner.keep_only(lanes, compensating=not forgetting)


def _mean(states: list[State]) -> State:
    return [
        np.mean(values, axis=0, dtype=float).astype(values[0].dtype)
        if values[0].dtype.kind == "f"
        else values[-1]
        for values in zip(*states, strict=True)
    ]
