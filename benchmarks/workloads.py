"""The speed workloads: data, contestants and targets. To add one, add an entry to ``WORKLOADS``.

To profile one::

    from benchmarks.workloads import WORKLOADS

    data = WORKLOADS["dense"].load()
    model = PathRegressor().fit(data.X, data.y)
    data.test_error(model)
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.contestants import (
    ADELIE_LADDER,
    CLASSIFIER,
    DROP_IN,
    FASTRIDGE_EM,
    FASTRIDGE_LOO,
    HIMALAYA,
    HIMALAYA_KERNEL,
    KRYLOV,
    REGRESSOR,
    SKLEARN,
    SKLEARN_CLASSIFIER,
    SKLEARN_SVD,
    Contestant,
)
from benchmarks.datasets import DATA_DIR, Split, fashion_features, regression_set
from benchmarks.synthetic import correlated

DECAYS = {"flat": 0.5, "steep": 2.0}
SIGNAL_TO_NOISE = {"low": 100.0, "high": 0.25}  # named after the noise


@dataclass(frozen=True)
class Race:
    """One of our estimators against the fastest of ``peers``, and what it has to achieve."""

    ours: Contestant
    peers: tuple[Contestant, ...] = ()  # the likely winner first, so the rest can be stopped early
    target: float | None = None  # the ratio of times that it must reach
    goal: float | None = None  # the ratio that it aims for
    error_peer: Contestant | None = None  # whose test error to match, if not the fastest peer's
    memory_limit: tuple[float, str] | None = None  # a multiple of "X" or of "y"


@dataclass(frozen=True)
class Workload:
    """A data set and the races run on it. Contestants with one name share one measurement."""

    source: Callable[[Path], Split]
    races: tuple[Race, ...]
    by_default: bool = True
    headline: bool = False  # whether the first race is also run against one untuned fit

    def load(self, data_dir=DATA_DIR):
        return self.source(Path(data_dir))


def _generated(*shape, **options):
    return lambda _: correlated(*shape, **options)


def _small(*shape):
    races = (
        Race(REGRESSOR, (SKLEARN, SKLEARN_SVD), target=1, goal=2),
        Race(REGRESSOR, (FASTRIDGE_EM, FASTRIDGE_LOO)),
        Race(DROP_IN, (SKLEARN, SKLEARN_SVD), target=1),
    )
    return Workload(_generated(*shape), races)


def _large(name, shape, *races):
    """A large generated workload, and its variants such as ``dense-steep-low``."""
    krylov = Race(KRYLOV, memory_limit=(0.25, "X"))
    workloads = {name: Workload(_generated(*shape), (*races, krylov), headline=True)}
    for spectrum, decay in DECAYS.items():
        for noise, snr in SIGNAL_TO_NOISE.items():
            source = _generated(*shape, decay=decay, snr=snr)
            variant = Workload(source, races[:1], by_default=False, headline=True)
            workloads[f"{name}-{spectrum}-{noise}"] = variant
    return workloads


_TALL_PEERS = (FASTRIDGE_EM, *ADELIE_LADDER, FASTRIDGE_LOO, SKLEARN_SVD, SKLEARN, HIMALAYA)
_WIDE_PEERS = (SKLEARN, HIMALAYA_KERNEL, FASTRIDGE_EM, FASTRIDGE_LOO)
_SKLEARN_FOLDS = SKLEARN.but(cv=5)
_CLASSIFIER_PEERS = (
    *(peer.as_classifier() for peer in (FASTRIDGE_EM, FASTRIDGE_LOO, HIMALAYA)),
    SKLEARN_CLASSIFIER,
)
# fastridge is left out: it loops over the targets in Python.
_PER_TARGET_PEERS = (HIMALAYA_KERNEL, SKLEARN.but(alpha_per_target=True))
_PER_TARGET = REGRESSOR.but(cv=5, alpha_per_target=True)
_PER_TARGET_RIDGE = _PER_TARGET.but("ridgepath-ridge", method="ridge")

WORKLOADS = {
    "small-tall": _small(442, 10),
    "small-wide": _small(100, 4000),
    **_large(
        "tall",
        (200_000, 200),
        Race(REGRESSOR, _TALL_PEERS, target=25, goal=40),
        Race(DROP_IN, (SKLEARN_SVD, SKLEARN), target=3),
    ),
    **_large(
        "dense",
        (10_000, 2000),
        Race(REGRESSOR, _TALL_PEERS, target=8, goal=15),
        Race(DROP_IN, (SKLEARN_SVD, SKLEARN), target=3),
    ),
    **_large(
        "wide",
        (3000, 20_000),
        Race(REGRESSOR, (*_WIDE_PEERS, *ADELIE_LADDER), target=6, goal=10),
        Race(DROP_IN, (SKLEARN,), target=1),
    ),
    "mice": Workload(
        lambda data_dir: regression_set("mice", data_dir),
        (Race(REGRESSOR, _WIDE_PEERS, target=3, goal=6),),
    ),
    "sparse": Workload(
        lambda data_dir: regression_set("movie_snippets", data_dir),
        (
            Race(REGRESSOR, (*ADELIE_LADDER, _SKLEARN_FOLDS, HIMALAYA_KERNEL), target=15, goal=30),
            Race(DROP_IN.but(cv=5), (_SKLEARN_FOLDS,), target=10),
        ),
    ),
    "fashion": Workload(
        lambda _: fashion_features(),
        (Race(CLASSIFIER, _CLASSIFIER_PEERS, target=8, goal=15, error_peer=SKLEARN_CLASSIFIER),),
    ),
    "targets-10k": Workload(
        _generated(2000, 4000, n_targets=10_000, n_test=500, dtype=np.float32),
        (
            Race(_PER_TARGET_RIDGE, _PER_TARGET_PEERS, target=3, goal=6),
            Race(_PER_TARGET, _PER_TARGET_PEERS, target=2),
        ),
    ),
    "targets-100k": Workload(
        _generated(1000, 4000, n_targets=100_000, n_test=100, dtype=np.float32),
        (Race(_PER_TARGET_RIDGE, memory_limit=(3, "y")),),
    ),
}
