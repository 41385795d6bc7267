"""Real data sets, read from where they lie. A missing file raises ``FileNotFoundError``."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

DATA_DIR = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION_DIR = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Split:
    """Training and test rows. An integer ``y`` holds class labels."""

    X: np.ndarray | sparse.csr_array
    X_test: np.ndarray | sparse.csr_array
    y: np.ndarray
    y_test: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    least_error: float | None = None  # the test error of the true model, where that is known

    @property
    def has_labels(self):
        return self.y.dtype.kind in "iu"

    @property
    def sizes(self):
        """The bytes in ``X`` and in ``y``."""
        X = self.X
        parts = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (np.asarray(X),)
        return {"X": sum(part.nbytes for part in parts), "y": self.y.nbytes}

    def test_error(self, model):
        """The share of wrong labels, or the mean squared error."""
        predicted = model.predict(self.X_test)
        if self.has_labels:
            return float(np.mean(predicted != self.y_test))
        return float(np.mean((predicted - self.y_test) ** 2, dtype=np.float64))


@dataclass(frozen=True)
class Table:
    """How to read a CSV file. ``drop`` names identifiers and columns that leak the target."""

    target: str
    drop: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    separator: str = ","


DENSE_SETS = ("riboflavin", "wheat", "mice", "yeast", "gasoline", "tecator", "fmri_digits69")
SPARSE_SETS = ("movie_snippets", "we8there", "reuters")
TABLES = {
    "ames": Table("SalePrice", drop=("Unnamed: 0", "Order", "PID"), categories=("MS SubClass",)),
    "california_housing": Table("median_house_value"),
    "bike_sharing_hour": Table(
        "cnt",
        drop=("instant", "dteday", "casual", "registered"),
        categories=("season", "mnth", "hr", "weekday", "weathersit"),
    ),
    "winequality-red": Table("quality", separator=";"),
    "winequality-white": Table("quality", separator=";"),
}
REGRESSION_SETS = (*DENSE_SETS, *SPARSE_SETS, *TABLES)


def regression_set(name, data_dir=DATA_DIR, seed=0):
    """One of ``REGRESSION_SETS`` in float64, with a random fifth of its rows held out."""
    read = _read_table if name in TABLES else _read_arrays
    X, X_test, y, y_test = train_test_split(*read(name, data_dir), test_size=0.2, random_state=seed)
    if name in TABLES:
        encoder = _table_encoder().fit(X)
        X, X_test = encoder.transform(X), encoder.transform(X_test)
    return Split(X, X_test, y, y_test)


def fashion_features(n_samples=15000, n_features=3000, seed=0):
    """Random ReLU features of Fashion-MNIST in float32, with all 10000 test images."""
    weights = np.random.default_rng(seed).standard_normal((784, n_features), np.float32) / 28
    (images, y), (test_images, y_test) = _read_fashion("train"), _read_fashion("t10k")
    images, y = images[:n_samples], y[:n_samples]
    mean = images.mean(axis=0)
    X, X_test = (np.maximum((part - mean) @ weights, 0) for part in (images, test_images))
    return Split(X, X_test, y, y_test)


def _read_arrays(name, data_dir):
    path = data_dir / f"{name}.npz"
    with np.load(path) as arrays:
        X = sparse.csr_array(sparse.load_npz(path)) if name in SPARSE_SETS else arrays["X"]
        y = arrays["y"]
    if name == "reuters":
        y = y[:, 0]  # scikit-learn solves sparse targets one by one: ten topics take too long
    return X.astype(float), y.astype(float)


def _read_table(name, data_dir):
    import pandas as pd

    table = TABLES[name]
    frame = pd.read_csv(
        data_dir / "csv" / f"{name}.csv",
        sep=table.separator,
        dtype=dict.fromkeys(table.categories, str),
    )
    return frame.drop(columns=[table.target, *table.drop]), frame[table.target].to_numpy(float)


def _table_encoder():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=categories
    )


def _read_fashion(part):
    def read(suffix, header):
        packed = (FASHION_DIR / f"{part}-{suffix}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 784)
    return images / np.float32(255), read("labels-idx1", 8).astype(int)
