"""Ridge regression and early stopping, tuned for the price of one fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ridgepath import plots, theory
    from ridgepath.estimators.classifier import PathClassifier
    from ridgepath.estimators.path_function import regularization_path
    from ridgepath.estimators.path_model import Curve
    from ridgepath.estimators.regressor import PathRegressor
    from ridgepath.estimators.ridge_cv import RidgeClassifierCV, RidgeCV
    from ridgepath.estimators.stochastic import StochasticRegressor
    from ridgepath.paths import Path
    from ridgepath.runtime.memory import TooLargeError
    from ridgepath.saving import ModelFileError, TrainingRowsError, TrainingRowsWarning, load, save
    from ridgepath.selection.discrepancy import NoiseLevelWarning

__version__ = "0.3.0"

# Names load on first use, so that the command line can start without scikit-learn.
_HOMES = {
    "Curve": "estimators.path_model",
    "NoiseLevelWarning": "selection.discrepancy",
    "Path": "paths",
    "PathClassifier": "estimators.classifier",
    "PathRegressor": "estimators.regressor",
    "RidgeCV": "estimators.ridge_cv",
    "RidgeClassifierCV": "estimators.ridge_cv",
    "StochasticRegressor": "estimators.stochastic",
    "TooLargeError": "runtime.memory",
    "TrainingRowsError": "saving",
    "TrainingRowsWarning": "saving",
    "ModelFileError": "saving",
    "load": "saving",
    "regularization_path": "estimators.path_function",
    "save": "saving",
}

__all__ = [
    "Curve",
    "ModelFileError",
    "NoiseLevelWarning",
    "Path",
    "PathClassifier",
    "PathRegressor",
    "RidgeCV",
    "RidgeClassifierCV",
    "StochasticRegressor",
    "TooLargeError",
    "TrainingRowsError",
    "TrainingRowsWarning",
    "load",
    "plots",
    "regularization_path",
    "save",
    "theory",
]


def __getattr__(name: str) -> Any:
    if name in ("plots", "theory"):
        return import_module(f"ridgepath.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ridgepath' has no attribute {name!r}")
    return getattr(import_module(f"ridgepath.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*{*globals(), *__all__}]
