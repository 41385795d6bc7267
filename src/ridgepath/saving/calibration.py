"""The record of a classifier's calibration, where it is not already part of the coefficients."""

from dataclasses import asdict
from typing import Any

from ridgepath.estimators.calibration import Calibration, Version1Calibration
from ridgepath.saving.fields import Fields, Record


def to_record(model: Any) -> Record | None:
    """The ``calibration`` field of the ``labels`` record, or None if the model needs none."""
    calibration = model._fitted_calibration
    return calibration and asdict(calibration)


def restore_calibration(model: Any, labels: Fields, target_count: int) -> None:
    """Set the calibration of ``model``, whose coefficients and classes are already restored."""
    if not labels.has("calibration"):
        return
    fields = labels.child("calibration")
    is_affine_map = "directions" in fields.record
    shape = (target_count if is_affine_map or labels.flag("multilabel") else 1,)
    slopes, offsets = fields.array("slopes", shape), fields.array("offsets", shape)
    if is_affine_map:
        directions = fields.array("directions", (target_count, None))
        loadings = fields.array("loadings", (directions.shape[1], target_count))
        model._fitted_calibration = Calibration(slopes, offsets, directions, loadings)
    else:
        model._fitted_calibration = Version1Calibration(slopes, offsets)
