"""Write sample files of the present format version, with what they predict.

Run ``python tests/saved/make.py`` once for each new version. Files that exist are left alone: they
stand for users' files.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.model_selection import KFold

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV, StochasticRegressor
from ridgepath.estimators import linear
from ridgepath.runtime import memory
from ridgepath.saving import archive, load, save

rng = np.random.default_rng(0)
X = rng.standard_normal((400, 4)) * [1, 1, 20, 1] + 2
Y = X @ (rng.standard_normal((4, 3)) / X.std(axis=0)[:, None]) + rng.standard_normal((400, 3))
FEW, FIRST = X[:40], Y[:40, 0]
NAMES = pd.DataFrame(FEW, columns=["a", "b", "größe", "$"])
RANKS = FIRST.argsort().argsort()
WIDE = scipy.sparse.random_array((50, 300), density=0.03, format="csr", rng=rng)
PATH, ROWS = {"keep_path": True, "keep_stream": True}, {"keep_rows": True}


def as_if_huge(fit, **limits):
    """Fit under tiny memory limits, for the forms that only large models take."""
    before = linear.EAGER_BYTES, memory.MB
    linear.EAGER_BYTES, memory.MB = limits.get("eager", before[0]), limits.get("mb", before[1])
    try:
        return fit()
    finally:
        linear.EAGER_BYTES, memory.MB = before


def models():
    """Each file's name, model, inputs to predict from, and the options of ``save``."""
    splitter, alphas = KFold(3, shuffle=True, random_state=1), [0.1, 3.0, 100.0]
    model = PathRegressor(cv=splitter, store_predictions=True).fit(NAMES, FIRST)
    yield "regressor", model, FEW, PATH
    yield "default", model, FEW, {}
    model = PathRegressor(["gd", "cg"], penalty=0.01, alpha_per_target=True, engine="krylov")
    yield "targets", model.fit(np.float32(FEW), Y[:40]), np.float32(FEW), PATH
    model = as_if_huge(lambda: RidgeCV(alphas).fit(FEW, Y[:40]), eager=0)
    yield "lazy", model, FEW, PATH
    model = as_if_huge(lambda: PathRegressor(alphas=alphas).fit(WIDE, Y[:50, 0]), mb=0)
    yield "sparse_directions", model, WIDE[:8].toarray(), PATH
    yield "sparse_rows", model, WIDE[:8].toarray(), ROWS
    model = as_if_huge(lambda: RidgeCV(alphas).fit(WIDE, Y[:50]), mb=0, eager=0)
    yield "sparse_lazy", model, WIDE[:8].toarray(), {}
    model = RidgeCV(store_cv_results=True, scoring=lambda m, X, y: -abs(m.predict(X) - y).mean())
    model.fit(FEW, FIRST).intercept_ += 1
    yield "edited", model, FEW, PATH
    labels = np.array(["low", "mid", "top"], object)[RANKS // 14]
    yield "classifier", PathClassifier().fit(FEW, labels), FEW, PATH
    yield "lazy_classifier", as_if_huge(lambda: PathClassifier().fit(FEW, labels), eager=0), FEW, {}
    yield "multilabel", PathClassifier().fit(FEW, Y[:40] > np.median(Y, axis=0)), FEW, PATH
    days = np.datetime64("2020-02-28") + RANKS // 20
    yield "dates", RidgeClassifierCV().fit(FEW, days), FEW, PATH
    model = RidgeClassifierCV(class_weight={0: 1, 1: 2.5}, cv=[*splitter.split(FEW)])
    yield "weighted", model.fit(FEW, RANKS // 20), FEW, PATH
    model = StochasticRegressor(step_size=0.01, standardize=True, random_state=rng)
    yield "sgd", model.fit(X, Y), FEW, PATH
    yield "sgd_default", StochasticRegressor().fit(X, Y), FEW, {}
    yield "sgd_stream", StochasticRegressor().partial_fit(scipy.sparse.csr_array(X), Y), FEW, PATH
    yield "sgd_steps", StochasticRegressor(step_size=1e-3).partial_fit(X, Y), FEW, PATH
    yield "sgd_opening", StochasticRegressor(step_size=1e-3).partial_fit(FEW, Y[:40]), FEW, ROWS
    model = PathRegressor("ridge", alphas=alphas, cv=2)
    yield "sums", model.partial_fit(X, Y, groups=np.arange(400) % 5), FEW, PATH


def compute_expectations(name, model, inputs, options):
    frame = NAMES if hasattr(model, "feature_names_in_") else inputs
    found = {"X": inputs, "alpha_": model.alpha_, "intercept_": model.intercept_}
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method):
            result = getattr(model, method)(frame)
            found[method] = result.astype(str) if result.dtype == object else result
    if options and getattr(model, "path_", None) is not None:
        found["times"] = min(model.path_.max_time, 10) * np.array([0.01, 0.9])
        found["path"] = model.path_.predict(inputs, found["times"])
    if name.startswith(("sgd", "sums")):
        groups = {"groups": np.arange(40) % 7} if name == "sums" else {}
        found |= {"y": Y[:40], **groups}
        found["continued"] = model.partial_fit(inputs, Y[:40], **groups).predict(inputs)
    return found


def table():
    n = 120
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n).round(3),
            "rooms": rng.integers(1, 5, n),
            "town": rng.choice(["Århus", "Bern", "Cork"], n),
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=n),
        }
    )
    frame["price"] = (frame["size"] + (frame["town"] == "Bern") + rng.normal(size=n) / 3).round(3)
    frame.loc[::9, "size"] = np.nan
    return frame


def from_command_line(file, *arguments):
    program = [sys.executable, "-c", "from ridgepath.cli import app; app()"]
    subprocess.run([*program, "fit", *arguments, "--output", file], check=True)
    return load(file)


def main():
    directory = Path(__file__).parent / f"v{archive.VERSION}"
    directory.mkdir(exist_ok=True)
    for name, model, inputs, options in models():
        if not (file := directory / f"{name}.ridgepath").exists():
            save(model, file, **options)
            expected = compute_expectations(name, model, inputs, options)
            np.savez_compressed(file.with_suffix(".npz"), **expected)
    if not (file := directory / "table.ridgepath").exists():
        table().to_csv(data := file.with_suffix(".csv"), index=False)
        model = from_command_line(file, data, "--target", "price")
        np.savez_compressed(file.with_suffix(".npz"), predict=model.predict(data))
    if not (file := directory / "matrix.ridgepath").exists():
        np.savez(data := file.with_suffix(".npz"), X=FEW, y=FIRST)
        np.savez_compressed(data, X=FEW, predict=from_command_line(file, data).predict(FEW))


if __name__ == "__main__":
    main()
