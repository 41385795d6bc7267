"""Pictures of a fitted model, in the manner of scikit-learn's displays."""

from ridgepath.plots.coefficients import CoefficientPathDisplay
from ridgepath.plots.confusion import ConfusionDisplay
from ridgepath.plots.fitted import NothingToPlot
from ridgepath.plots.predictions import PredictionDisplay
from ridgepath.plots.spectrum import FilterDisplay
from ridgepath.plots.validation import ValidationDisplay

__all__ = [
    "CoefficientPathDisplay",
    "ConfusionDisplay",
    "FilterDisplay",
    "NothingToPlot",
    "PredictionDisplay",
    "ValidationDisplay",
]
