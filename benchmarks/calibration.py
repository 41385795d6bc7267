"""``PathClassifier()`` against ``LogisticRegression()``: python -m benchmarks.calibration

Prints a Markdown table of test log loss and accuracy, each the mean over the seeds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from ridgepath import PathClassifier

SEEDS = range(100, 110)
TEST_ROW_COUNT = 10_000

type Data = Sequence[Any]
"""Training and test features, then training and test labels."""


def draw_classes(centers: Any, sizes: Sequence[int], rng: np.random.Generator) -> Data:
    y = np.repeat(np.arange(len(sizes)), sizes)
    y_test = rng.choice(y, TEST_ROW_COUNT)
    return rng.normal(centers[y]), rng.normal(centers[y_test]), y, y_test


def draw_ordered_classes(sizes: Sequence[int], gap: float, seed: int) -> Data:
    centers = np.outer(gap * np.arange(len(sizes)), np.eye(20)[0])
    return draw_classes(centers, sizes, np.random.default_rng(seed))


def draw_pairs(class_count: int, feature_count: int, spread: float, seed: int) -> Data:
    rng = np.random.default_rng(seed)
    return draw_classes(rng.normal(0, spread, (class_count, feature_count)), [2] * class_count, rng)


def draw_lognormal_features(seed: int) -> Data:
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 1.5, (2000 + TEST_ROW_COUNT, 10))
    y = X @ rng.standard_normal(10) > rng.logistic(size=len(X))
    return train_test_split(X, y, train_size=2000, random_state=seed)


def split_dataset(load: Callable[..., Any], seed: int) -> Data:
    X, y = load(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, train_size=0.6, stratify=y, random_state=seed)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


CASES: dict[str, Callable[[int], Data]] = {
    "1 % positives, 10000 x 20": partial(draw_ordered_classes, [9900, 100], 4.0),
    "3 ordered classes, 3000 x 20": partial(draw_ordered_classes, [1000] * 3, 4.5),
    "7 ordered classes, 2100 x 20": partial(draw_ordered_classes, [300] * 7, 3.0),
    "2 rows a class, 60 x 20": partial(draw_pairs, 30, 20, 1.0),
    "2 rows a class, 20 x 500": partial(draw_pairs, 10, 500, 0.4),
    "2 rows a class, 100 x 100": partial(draw_pairs, 50, 100, 0.6),
    "2 rows a class, 10 x 10": partial(draw_pairs, 5, 10, 2.0),
    "iris": partial(split_dataset, datasets.load_iris),
    "wine": partial(split_dataset, datasets.load_wine),
    "breast cancer": partial(split_dataset, datasets.load_breast_cancer),
    "digits": partial(split_dataset, datasets.load_digits),
    "log-normal features, 2000 x 10": draw_lognormal_features,
}


def score_model(model: Any, data: Data) -> tuple[float, float]:
    X, X_test, y, y_test = data
    return log_loss(y_test, model.fit(X, y).predict_proba(X_test)), model.score(X_test, y_test)


def main() -> None:
    print("| data | log loss | logistic regression | accuracy | logistic regression |")
    print("| --- | --- | --- | --- | --- |")
    models = PathClassifier(), LogisticRegression(max_iter=5000)
    for name, create_data in CASES.items():
        scores = [
            [score_model(model, data) for model in models] for data in map(create_data, SEEDS)
        ]
        cells = " | ".join(f"{value:.3f}" for value in np.mean(scores, axis=0).T.ravel())
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
