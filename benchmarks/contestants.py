"""The estimators that are compared, each with its settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge


def usual_grid(X):
    """Twenty penalties over nine decades, or eleven over five for sparse counts."""
    if sparse.issparse(X):
        return np.logspace(-1, 4, 11)
    X = np.asarray(X)
    # In the precision of X, or some peers would promote their arithmetic to float64.
    precision = X.dtype if X.dtype.kind == "f" else float
    return (total_variation(X) * np.logspace(-8, 1, 20)).astype(precision)


def fine_grid(X):
    """Eight penalties a decade over thirteen decades, or four over four for sparse counts."""
    if sparse.issparse(X):
        return np.logspace(0, 4, 17)
    return total_variation(X) * np.logspace(-12, 1, 105)


def total_variation(X):
    """The sum of the eigenvalues of the centred ``X'X``, which sets the scale of a penalty."""
    sample = X[:: max(1, X.size // 10**7)]
    return len(X) * sample.var(axis=0).sum()


@dataclass(frozen=True)
class Contestant:
    """A recipe for an estimator. Its library is imported only when it is built."""

    name: str
    estimator: str  # "module:Class"
    params: dict = field(default_factory=dict)
    grid: Callable | None = usual_grid  # gives ``alphas`` from X; None if it needs none
    one_hot: bool = False  # a regressor that has to classify

    @property
    def is_ours(self):
        return self.name.startswith("ridgepath")

    @property
    def is_sklearn(self):
        return self.name.startswith("scikit-learn")

    @property
    def is_adelie(self):
        return self.name.startswith("adelie")

    def but(self, name=None, **params):
        """The same estimator with further parameters, and perhaps another name."""
        return replace(self, name=name or self.name, params=self.params | params)

    def as_classifier(self):
        return replace(self, one_hot=True)

    def build(self, X):
        """An unfitted estimator, with a grid to suit ``X``."""
        grid = {"alphas": self.grid(X)} if self.grid else {}
        model = resolve_name(self.estimator)(**grid, **self.params)
        return OneHotClassifier(model) if self.one_hot else model

    def fit(self, model, data):
        """Peers take no groups: they get the groups' splits as ``cv``."""
        extras = {"sample_weight": data.weights, "groups": data.groups if self.is_ours else None}
        return model.fit(data.X, data.y, **{k: v for k, v in extras.items() if v is not None})


class OneHotClassifier:
    """Classify labels 0, 1, ... by regressing on their indicators, as ``RidgeClassifier`` does."""

    def __init__(self, regressor):
        self.regressor = regressor

    def fit(self, X, y):
        precision = X.dtype if X.dtype.kind == "f" else float
        targets = y if y.max() == 1 else np.eye(y.max() + 1, dtype=precision)[y]
        self.regressor.fit(X, targets.astype(precision, copy=False))
        return self

    def predict(self, X):
        scores = self.regressor.predict(X)
        return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0.5).astype(int)


class OurPath:
    """``regularization_path`` as an estimator. It predicts at all of ``alphas``, largest first.

    Conjugate gradients take ``steps`` instead, and predict after the last.
    """

    def __init__(self, method, alphas=None, steps=None, engine="auto"):
        self.method_, self.alphas, self.steps, self.engine = method, alphas, steps, engine

    def fit(self, X, y):
        path = resolve_name("ridgepath:regularization_path")(X, y, self.method_, engine=self.engine)
        times = path.time_at(self.steps) if self.steps else len(y) / self.alphas[::-1]
        self.coef_, self.intercept_ = path.coef(times), path.intercept(times)
        return self

    def predict(self, X):
        return (X @ self.coef_.T + self.intercept_).T


class SklearnPath:
    """scikit-learn's quickest way to a path: a copy of the target for each alpha, in one fit."""

    def __init__(self, alphas):
        self.ridge = Ridge(alphas[::-1].copy())

    def fit(self, X, y):
        self.ridge.fit(X, np.tile(y[:, None], len(self.ridge.alpha)))
        return self

    def predict(self, X):
        return self.ridge.predict(X).T


def describe_choice(model):
    """The method and penalty that a fitted model chose; the median of several penalties."""
    model = getattr(model, "regressor", model)
    alpha = getattr(model, "alpha_", getattr(model, "best_alphas_", np.nan))
    methods = "/".join(np.unique(getattr(model, "method_", "ridge")))
    penalty = f"{'median ' if np.size(alpha) > 1 else ''}alpha {np.median(alpha):.3g}"
    parts = getattr(model, "engine_", ""), methods, "" if np.isnan(alpha).all() else penalty
    return ", ".join(filter(None, parts))


REGRESSOR = Contestant("ridgepath", "ridgepath:PathRegressor", grid=None)
CLASSIFIER = Contestant("ridgepath", "ridgepath:PathClassifier", grid=None)
KRYLOV = REGRESSOR.but("ridgepath-krylov", engine="krylov")
DROP_IN = Contestant("ridgepath-RidgeCV", "ridgepath:RidgeCV")

SKLEARN = Contestant("scikit-learn", "sklearn.linear_model:RidgeCV")
# With more rows than columns the default mode pays n p^2 for each penalty, and this one n p.
SKLEARN_SVD = SKLEARN.but("scikit-learn-svd", gcv_mode="svd")
# The model of RidgeClassifierCV, which itself has no choice of mode.
SKLEARN_CLASSIFIER = SKLEARN_SVD.as_classifier()
UNTUNED = Contestant("scikit-learn-untuned", "sklearn.linear_model:Ridge", grid=None)

ADELIE = Contestant("adelie", "benchmarks.adelie_ridge:AdelieCV")
# The first of these whose test error is within 1 % is adelie's best.
ADELIE_LADDER = (ADELIE, *(ADELIE.but(f"adelie-tol/{k}", strictness=k) for k in (10, 100)))

FASTRIDGE_LOO = Contestant("fastridge-loo", "fastridge:RidgeLOOCV", {"normalize": False})
FASTRIDGE_EM = Contestant("fastridge-em", "fastridge:RidgeEM", {"normalize": False}, grid=None)

HIMALAYA = Contestant(
    "himalaya",
    "himalaya.ridge:RidgeCV",
    {"fit_intercept": True, "cv": 5, "solver_params": {"n_alphas_batch": 5}},
)
HIMALAYA_KERNEL = replace(HIMALAYA, estimator="himalaya.kernel_ridge:KernelRidgeCV").but(
    solver_params={"n_alphas_batch": 5, "n_targets_batch": 2000}
)
