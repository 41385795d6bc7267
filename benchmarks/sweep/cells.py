"""The cells of the sweep. To add one, add an entry to ``CELLS``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import make_scorer

from benchmarks.contestants import CLASSIFIER, DROP_IN, REGRESSOR, Contestant
from benchmarks.datasets import DATA_DIR, Split, regression_set
from benchmarks.synthetic import correlated, ratings, word_counts

SEED = 8  # the speed workloads have 0
FLAT, STEEP = {"decay": 0.4}, {"decay": 2.2}
QUIET, NOISY = {"snr": 200.0}, {"snr": 0.2}
SINGLE = {"dtype": np.float32}

DROP_IN_CLASSIFIER = Contestant("ridgepath-RidgeClassifierCV", "ridgepath:RidgeClassifierCV")
RIDGE_PATH = Contestant("ridgepath-path", "benchmarks.contestants:OurPath", {"method": "ridge"})
CG_PATH = replace(RIDGE_PATH, grid=None).but(method="cg", steps=25)
PER_TARGET = REGRESSOR.but(alpha_per_target=True)


@dataclass(frozen=True)
class Cell:
    """Data, and a call of ours on them. The peers follow from these."""

    source: Callable[[Path], Split]
    ours: Contestant = REGRESSOR
    threads: int = 2
    predict: bool = False  # time ``predict`` on the test rows, and not ``fit``
    target: float = 2  # times the fastest peer, where scikit-learn takes over a second

    def load(self, data_dir=DATA_DIR):
        return self.source(Path(data_dir))

    def fit(self, data, **params):
        """Our fitted model. It runs on as many threads as the caller allows."""
        ours = self.ours.but(**params)
        return ours.fit(ours.build(data.X), data)


def generated(make, *shape, then=(), **options):
    """A source whose data pass through each function in ``then``."""
    return lambda _: reduce(lambda data, f: f(data), then, make(*shape, seed=SEED, **options))


def dense(n_samples, n_features, **options):
    options.setdefault("n_test", 2000 if n_features < 5000 else 500)
    return generated(correlated, n_samples, n_features, **options)


def real(name):
    return lambda data_dir: regression_set(name, data_dir, SEED)


text = partial(generated, word_counts)


def _convert(data, function):
    return replace(data, X=function(data.X), X_test=function(data.X_test))


def fortran(data):
    return _convert(data, np.asfortranarray)


def frame(data):
    return _convert(data, lambda X: pd.DataFrame(X).add_prefix("x"))


def int8(data):
    scale = 100 / np.abs(data.X[:100]).max()
    return _convert(data, lambda X: np.rint(X * scale).clip(-127, 127).astype(np.int8))


def labels(data):
    """The largest of several targets, or whether one target is above its median."""

    def label(y):
        return y.argmax(axis=1) if y.ndim == 2 else (y > np.median(data.y)).astype(int)

    return replace(data, y=label(data.y), y_test=label(data.y_test), least_error=None)


def weights(data):
    return replace(data, weights=np.random.default_rng(SEED).uniform(0.5, 1.5, len(data.y)))


def groups(data):
    return replace(data, groups=np.random.default_rng(SEED).integers(60, size=len(data.y)))


def log_cosh(y, predicted):
    return np.mean(np.logaddexp(y - predicted, predicted - y))


SCORED = REGRESSOR.but(scoring=make_scorer(log_cosh, greater_is_better=False))
TALL, SQUARE, WIDE = (90_000, 130), (2300, 1900), (1400, 11_000)

CELLS = {
    # Sizes and shapes
    "tiny": Cell(dense(50, 6)),
    "tiny-wide": Cell(dense(50, 900)),
    "small": Cell(dense(900, 70)),
    "small-square": Cell(dense(450, 400)),
    "small-text": Cell(text(1500, 4000)),
    "small-targets": Cell(dense(200, 350, n_targets=100), PER_TARGET),
    "small-scorer": Cell(dense(900, 70), SCORED),
    "small-classifier": Cell(dense(900, 70, n_targets=10, n_test=9000, then=[labels]), CLASSIFIER),
    "narrow": Cell(dense(700_000, 12)),
    "tall": Cell(dense(*TALL)),
    "oblong": Cell(dense(9000, 800)),
    "square": Cell(dense(*SQUARE)),
    "wide": Cell(dense(*WIDE)),
    "very-wide": Cell(dense(250, 70_000, n_test=200)),
    "huge-tall": Cell(dense(1_100_000, 330)),
    "huge-square-float32": Cell(dense(19_000, 14_000, **SINGLE)),
    # Spectra and noise
    "square-flat-quiet": Cell(dense(*SQUARE, **FLAT, **QUIET)),
    "square-steep-quiet": Cell(dense(*SQUARE, **STEEP, **QUIET)),
    "square-clustered-quiet": Cell(dense(*SQUARE, clustered=True, decay=2, **QUIET)),
    "oblong-steep-quiet": Cell(dense(9000, 800, **STEEP, **QUIET)),
    "wide-flat-noisy": Cell(dense(*WIDE, **FLAT, **NOISY)),
    "wide-steep-quiet": Cell(dense(*WIDE, **STEEP, **QUIET)),
    "tall-clustered-noisy": Cell(dense(*TALL, clustered=True, **NOISY)),
    # Storage
    "tall-float32": Cell(dense(*TALL, **SINGLE)),
    "tall-frame": Cell(dense(*TALL, then=[frame])),
    "square-fortran-float32": Cell(dense(*SQUARE, **SINGLE, then=[fortran])),
    "wide-int8": Cell(dense(*WIDE, **SINGLE, then=[int8])),
    "text": Cell(text(14_000, 45_000)),
    "text-reuters": Cell(real("reuters")),
    "text-we8there": Cell(real("we8there")),
    "ratings": Cell(generated(ratings, 250_000, 7000, 3500), target=5),
    "ratings-few-items": Cell(generated(ratings, 100_000, 950, 1600), target=5),
    # Targets
    "targets-10": Cell(dense(4000, 1300, n_targets=10)),
    "targets-100": Cell(dense(1200, 3000, n_targets=100), PER_TARGET),
    "targets-10000": Cell(dense(600, 900, n_targets=10_000, n_test=200, **SINGLE), PER_TARGET),
    # Options
    "weights": Cell(dense(9000, 800, then=[weights])),
    "groups": Cell(dense(7000, 220, then=[groups])),
    "folds-10": Cell(dense(*SQUARE), REGRESSOR.but(cv=10)),
    "scorer": Cell(dense(30_000, 260), SCORED),
    "tall-1-thread": Cell(dense(*TALL), threads=1),
    "square-1-thread": Cell(dense(*SQUARE), threads=1),
    # The other interfaces
    "classifier-10": Cell(dense(9000, 800, n_targets=10, n_test=9000, then=[labels]), CLASSIFIER),
    "classifier-text": Cell(text(9000, 25_000, n_test=20_000, then=[labels]), CLASSIFIER),
    "RidgeCV-tall": Cell(dense(*TALL), DROP_IN),
    "RidgeCV-wide": Cell(dense(*WIDE), DROP_IN),
    "RidgeCV-folds": Cell(dense(7000, 220), DROP_IN.but(cv=5)),
    "RidgeClassifierCV": Cell(dense(5000, 1000, n_targets=4, then=[labels]), DROP_IN_CLASSIFIER),
    "path-ridge": Cell(dense(9000, 800), RIDGE_PATH),
    "path-cg": Cell(dense(*WIDE), CG_PATH),
    "predict-row": Cell(dense(900, 70, n_test=1), predict=True),
    "predict-frame": Cell(dense(900, 130, n_test=90_000, then=[frame]), predict=True),
    "predict-targets": Cell(
        dense(500, 700, n_targets=100, n_test=15_000, **SINGLE), PER_TARGET, predict=True
    ),
    "predict-text": Cell(text(900, 25_000, n_test=60_000, then=[labels]), CLASSIFIER, predict=True),
    "predict-RidgeCV": Cell(dense(900, 130, n_test=90_000, then=[int8]), DROP_IN, predict=True),
    "predict-RidgeClassifierCV": Cell(
        dense(900, 130, n_targets=10, n_test=90_000, then=[labels]),
        DROP_IN_CLASSIFIER,
        predict=True,
    ),
}
