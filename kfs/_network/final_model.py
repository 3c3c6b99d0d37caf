"""Training the models that ship: on given columns, and without the sparsity penalty."""

import numpy as np

from kfs._core import recipe
from kfs._core.model import Model
from kfs._core.settings import Settings
from kfs._core.targets import Regression, Survival
from kfs._encoding.training_set import TrainingSet
from kfs._network.trainer import Trainer, falling_rates, initial_network, input_noise
from kfs.keras import Frobenius


def fit_model(
    training: TrainingSet, columns: np.ndarray, settings: Settings, seed: int, brief: bool = False
) -> Model:
    rng, target, n_rows = np.random.default_rng(seed), training.data.target, len(training.rows)
    inputs, hidden = np.flatnonzero(np.isin(training.schema.column, columns)), settings.hidden
    if hidden is None:
        hidden = recipe.FINAL_HIDDEN if len(inputs) <= recipe.WIDE else recipe.HIDDEN_WHEN_WIDE
        if len(inputs) <= recipe.NARROW and n_rows >= recipe.ROWS_FOR_DEPTH:
            hidden = recipe.HIDDEN_WHEN_NARROW
    # Large first weights help to bend around few inputs, and are only noise on many.
    gain = 2.0 if len(inputs) <= 100 else 0.5
    network = initial_network(len(inputs), (*hidden, target.n_outputs), rng, gain)
    trainer = Trainer(training, settings, inputs, network, rng)
    steps = trainer.steps_for(settings.epochs or recipe.FINAL_EPOCHS)
    if brief:
        steps = int(np.clip(trainer.steps_for(3), *recipe.BRIEF_STEPS))
    elif settings.epochs is None:
        affordable = recipe.MOST_PRODUCTS / (network.kernels[0].size * trainer.batch_size)
        fewest, most = recipe.FINAL_STEPS
        fewest = fewest if len(inputs) <= recipe.WIDE else recipe.FEWEST_STEPS_WHEN_WIDE
        steps = max(fewest, int(min(steps, most, affordable)))

    rates = falling_rates(recipe.FINAL_RATE / max(1, len(hidden)), steps)
    if isinstance(target, Regression):
        # Input noise would flatten the fit. The decay starts strong, so that the residuals
        # tell the truth.
        for part in np.array_split(rates, 4 if steps > 400 else 2):
            decay = (0.3 + recipe.NUMBER_DECAY * trainer.residual() ** 2) / n_rows
            trainer.train(part, [Frobenius(decay)] * 2)
    else:
        decay = recipe.CLASS_DECAY * (1 + recipe.FEW_ROWS / n_rows)
        decay = (recipe.SURVIVAL_DECAY if isinstance(target, Survival) else decay) / n_rows
        noise = recipe.FINAL_NOISE * input_noise(trainer.rows.x, n_rows, falloff=2)
        trainer.train(rates, [Frobenius(decay)] * 2, noise=noise)
    return training.model(inputs, trainer.network)
