"""Models that train side by side are those that would have trained alone."""

import numpy as np
from support import planted_classes

from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.model import Network
from kfs._core.settings import Settings
from kfs._core.targets import Classification
from kfs._encoding.training_set import TrainingSet
from kfs._models.final_model import fit_models
from kfs._models.trainer import Members, Trainer, initial_network
from kfs.keras import Frobenius


def training_set(X, y):
    target = Classification((y == "sick").to_numpy(int), ("y",), (0, 1))
    data = Dataset(X.to_numpy(), tuple(X), target)
    settings = Settings(FeatureGroups.resolve(data.names), "accuracy")
    return TrainingSet.of(data, np.arange(len(X)), settings), settings


def test_each_member_learns_only_from_its_own_rows_and_inputs():
    (training, settings), rng = training_set(*planted_classes(40, 8)), np.random.default_rng(0)
    start, rates, decay = initial_network(8, (5, 2), rng), np.full(20, 0.05), [Frobenius(0.1)] * 2
    sees, reads = np.arange(40) < np.c_[[30, 40]], np.arange(8) < np.c_[[8, 3]]
    kernels = (start.kernels[0] * reads[:, :, None], np.stack([start.kernels[1]] * 2))
    both = Network(kernels, (np.zeros((2, 1, 5)), np.zeros((2, 1, 2))))
    members = Members(training.targets.y[None], sees, reads)
    together = Trainer(training, settings, np.arange(8), both, rng, members=members)
    together.train(rates, decay)
    for at, (rows, inputs) in enumerate(zip(sees, reads, strict=True)):
        own = training.take(np.flatnonzero(rows))
        alone = Trainer(own, settings, np.flatnonzero(inputs), start.narrowed(inputs), rng)
        alone.train(rates, decay)
        first, last = (kernel[at] for kernel in together.network.kernels)
        np.testing.assert_allclose(first[inputs], alone.network.kernels[0], atol=1e-4)
        np.testing.assert_allclose(last, alone.network.kernels[1], atol=1e-4)
        assert not first[~inputs].any()


def test_panels_that_train_together_each_read_their_own_columns():
    X, y = planted_classes(400, 30)
    training, settings = training_set(X[:200], y[:200])
    panels = [np.arange(30), np.array([1, 4, 7, 9]), np.array([0, 2]), np.array([1, 4, 7])]
    models = fit_models(training, panels, settings, 0, quick=True)
    assert [model.columns.tolist() for model in models] == [panel.tolist() for panel in panels]
    rows, is_sick = np.arange(200, 400), y[200:] == "sick"
    hits = [np.mean(m.predict_rows(X.to_numpy(), rows).argmax(axis=1) == is_sick) for m in models]
    assert hits[2] < 0.65 < 0.8 < hits[0] < hits[3]


def test_the_order_of_the_columns_does_not_change_the_model():
    X, y = planted_classes(100, 8)
    chances = []
    for table in (X, X.iloc[:, ::-1]):
        training, settings = training_set(table, y)
        (model,) = fit_models(training, [np.arange(8)], settings, 0, quick=True)
        chances.append(model.predict(table.to_numpy()))
    np.testing.assert_allclose(*chances, atol=1e-3)
