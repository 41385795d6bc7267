"""A pytest plugin that runs scikit-learn's own tests on our classes of the same names."""

import inspect
import re

import pytest
import sklearn.linear_model

import ridgepath

CLASS_NAMES = re.compile(r"\bRidge(Classifier)?CV\b")

# Each is a row of the table in docs/migrating.md.
DOCUMENTED_DIFFERENCES = {
    r"test_ridgecv_alphas_zero\[.*None": "an alpha of 0 gives its limit under leave-one-out",
    r"test_ridge_cv_individual_penalties": "alpha_per_target works with any cv",
    r"test_regularization_limits_ridge_gcv\[csr.*-svd": "gcv_mode has no effect, so never warns",
}

sklearn.linear_model.RidgeCV = ridgepath.RidgeCV
sklearn.linear_model.RidgeClassifierCV = ridgepath.RidgeClassifierCV


def uses_our_classes(item):
    """Whether the test's parameters, its body or a check function that it is given name them."""
    values = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
    body = inspect.getsource(item.function).partition("\ndef ")
    sources = [body[2] or body[0], *map(inspect.getsource, filter(inspect.isfunction, values))]
    return any(CLASS_NAMES.search(text) for text in [*sources, *map(repr, values)])


def pytest_collection_modifyitems(items):
    items[:] = filter(uses_our_classes, items)
    for item in items:
        for pattern, reason in DOCUMENTED_DIFFERENCES.items():
            if re.match(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
