"""Folds, metrics, intervals, calibration and thresholds."""
