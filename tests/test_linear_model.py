"""What every estimator shares once fitted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from references import problem
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV


@pytest.mark.parametrize("estimator", [PathRegressor, RidgeCV, PathClassifier])
def test_the_html_repr_lists_coef_only_once_it_is_built(estimator, monkeypatch):
    monkeypatch.setattr("ridgepath.estimators.linear.EAGER_BYTES", 0)
    X, y = problem()
    model = estimator().fit(X, y.argsort() % 3)
    for displayed in model, make_pipeline(model):
        assert "intercept_" in estimator_html_repr(displayed)
    assert "coef_" not in vars(model)
    assert model.coef_.shape[-1] == X.shape[1]
    assert "coef_" in dir(model)


def test_the_html_repr_does_not_tune_a_stream():
    model = PathRegressor().partial_fit(*problem())
    estimator_html_repr(model)
    assert "alpha_" not in vars(model)


@pytest.mark.parametrize("estimator", [PathClassifier, RidgeClassifierCV])
@pytest.mark.parametrize(
    ("classes", "is_representable"),
    [
        (np.array([3_000_000_000, 3_000_000_001]), False),
        (np.array([0, 2**63], np.uint64), False),
        (np.array([2.0**24, 2.0**24 + 1]), False),
        (np.array([-5, 9]), True),
    ],
)
def test_labels_survive_a_device_with_32_bit_types(estimator, classes, is_representable):
    jax = pytest.importorskip("jax")
    X, y = problem()
    model = estimator().fit(X, classes[np.intp(y > np.median(y))])
    on_device = jax.numpy.asarray(X)
    predictions = model.predict(on_device)
    assert_array_equal(np.asarray(predictions), model.predict(X))
    assert isinstance(predictions, jax.Array) == is_representable
    assert isinstance(model.decision_function(on_device), jax.Array)
