"""Save and load fitted models, in a versioned format that holds data and no code."""

from ridgepath.estimators.disclosure import TrainingRowsError, TrainingRowsWarning
from ridgepath.saving.archive import ModelFileError
from ridgepath.saving.files import load, save

__all__ = ["ModelFileError", "TrainingRowsError", "TrainingRowsWarning", "load", "save"]
