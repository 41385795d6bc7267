"""Logistic calibration of a classifier's decisions, fitted on its held-out decisions."""

from ridgepath.estimators.calibration.maps import Calibration, Version1Calibration

__all__ = ["Calibration", "Version1Calibration"]
