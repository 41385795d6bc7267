"""The test error of ``StochasticRegressor()`` over that of a tuned ridge, on hard problems."""

from functools import partial

import numpy as np
from scipy import sparse

from benchmarks import report
from benchmarks.datasets import REGRESSION_SETS, Split, regression_set
from benchmarks.synthetic import word_counts
from ridgepath import PathRegressor, StochasticRegressor

ERROR_TARGET = 1.5
TEST_ROWS = 3000
BATCH_ROWS = 500
SMALL_ROWS = 1000  # real sets with fewer training rows get more splits
SPLITS, SMALL_SPLITS = 2, 10


def split_rows(X, y, weights=None):
    return Split(X[:-TEST_ROWS], X[-TEST_ROWS:], y[:-TEST_ROWS], y[-TEST_ROWS:], weights)


def create_rotated(
    row_count, deviations, seed, *, units=1.0, signal=3.0, target_count=None, weight_spread=0.0
):
    """Rotated factors of the given standard deviations, all of which matter equally to ``y``."""
    rng, p = np.random.default_rng(seed), len(deviations)
    factors = rng.standard_normal((row_count + TEST_ROWS, p))
    X = (factors * deviations) @ np.linalg.qr(rng.standard_normal((p, p)))[0]
    y = factors @ rng.standard_normal((p, target_count) if target_count else p) * signal / p**0.5
    weights = rng.lognormal(0, weight_spread, row_count) if weight_spread else None
    return split_rows((X + X.std(axis=0)) * units, y + rng.standard_normal(y.shape), weights)


def create_spectra(row_count, feature_count, seed):
    """Sums of Gaussian peaks on a large smooth baseline. ``y`` depends on two faint peaks."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, feature_count)
    peaks = np.exp(-(((grid - np.linspace(0, 1, 16)[:, None]) / 0.1) ** 2))
    amounts = rng.standard_normal((row_count + TEST_ROWS, 18))
    X = 1e-3 * amounts[:, :16] @ peaks + amounts[:, 16:] @ np.stack([grid, 1 - grid])
    X += 1e-6 * rng.standard_normal(X.shape)
    return split_rows(X, amounts[:, 3] - amounts[:, 9] + 0.2 * rng.standard_normal(len(X)))


def create_text_with_numbers(row_count, word_count, seed):
    """Word counts beside twenty correlated columns in large units."""
    text = word_counts(row_count, word_count, length=12, n_test=TEST_ROWS, seed=seed)
    numbers = create_rotated(row_count, np.logspace(4, 1, 20), seed + 1)
    return Split(
        sparse.hstack([text.X, numbers.X], format="csr"),
        sparse.hstack([text.X_test, numbers.X_test], format="csr"),
        text.y + numbers.y,
        text.y_test + numbers.y_test,
    )


def create_changing(row_count, seed, *, change_at, before, after):
    """Column 0's deviation goes from ``before`` to ``after`` at the share ``change_at``."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count + TEST_ROWS, 20))
    X[:, 0] *= np.where(np.arange(len(X)) < change_at * row_count, before, after)
    y = 5 * X[:, 0] / max(before, after) + X[:, 1:].sum(axis=1) + rng.standard_normal(len(X))
    return split_rows(X, y)


STEEP = np.logspace(0, -4, 50)
GENERATED = {
    "spectra": partial(create_spectra, 160, 300),
    "rotated": partial(create_rotated, 20000, STEEP),
    "rotated_few_rows": partial(create_rotated, 150, STEEP),
    "rotated_many_columns": partial(create_rotated, 12000, np.logspace(0, -3, 400)),
    "low_noise": partial(create_rotated, 20000, STEEP, signal=1e4),
    "two_clusters": partial(create_rotated, 10000, np.repeat([1, 1e-5], 100)),
    "mixed_units": partial(create_rotated, 10000, STEEP**0.5, units=np.logspace(-3, 3, 50)),
    "weighted": partial(create_rotated, 20000, STEEP, weight_spread=1.5),
    "many_targets": partial(create_rotated, 5000, STEEP, target_count=100),
    "text_with_numbers": partial(create_text_with_numbers, 20000, 3000),
    "late_small_column": partial(create_changing, 20000, change_at=0.8, before=0, after=1e-4),
    "late_large_column": partial(create_changing, 20000, change_at=0.9, before=0, after=1e4),
    "growing_column": partial(create_changing, 20000, change_at=0.7, before=1, after=1e3),
    "shrinking_column": partial(create_changing, 20000, change_at=0.3, before=1e3, after=1),
}
NAMES = (*REGRESSION_SETS, *GENERATED)
TITLES = ("splits", "fit: mean", "fit: worst", "one pass: mean", "one pass: worst")


def fit_stream(data, batch_rows=BATCH_ROWS, **options):
    """``partial_fit`` on the training rows, once and in order."""
    model = StochasticRegressor(**options)
    for start in range(0, len(data.y), batch_rows):
        rows = slice(start, start + batch_rows)
        weights = None if data.weights is None else data.weights[rows]
        model.partial_fit(data.X[rows], data.y[rows], weights)
    return model


def compute_error_ratios(data):
    """The test errors of ``fit`` and of one pass of ``partial_fit``, over tuned ridge's."""
    engine = "auto" if sparse.issparse(data.X) else "exact"
    ridge = PathRegressor("ridge", engine=engine).fit(data.X, data.y, data.weights)
    models = StochasticRegressor().fit(data.X, data.y, data.weights), fit_stream(data)
    return [data.test_error(model) / data.test_error(ridge) for model in models]


def print_table(names, data_dir):
    report.print_header("problem", "X", *TITLES, "verdict")
    for name in names:
        create = GENERATED.get(name, partial(regression_set, name, data_dir))
        try:
            shape = create(0).X.shape
        except FileNotFoundError:
            report.print_row(name, *[""] * (len(TITLES) + 1), "skipped: no data")
            continue
        count = SMALL_SPLITS if shape[0] < SMALL_ROWS and shape[0] * shape[1] < 3e5 else SPLITS
        ratios = np.array([compute_error_ratios(create(seed)) for seed in range(count)])
        cells = [f"{value:.2f}" for column in ratios.T for value in (column.mean(), column.max())]
        misses = [
            kind for kind, top in zip(("fit", "one pass"), ratios.max(0)) if top > ERROR_TARGET
        ]
        report.print_row(name, "{} x {}".format(*shape), str(count), *cells, report.verdict(misses))
