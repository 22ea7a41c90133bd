"""Fit CatBoost or AutoGluon to the rows in a folder, and write its predictions there.

AutoGluon pins libraries of its own, so this script runs in another environment, without skewfit.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def catboost(X: pd.DataFrame, y: Any, X_test: pd.DataFrame, folder: Path) -> tuple[float, Any]:
    """Fit the defaults, told which columns are categories."""
    from catboost import CatBoostClassifier

    gaps = dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "")
    model = CatBoostClassifier(cat_features=list(gaps), verbose=False, allow_writing_files=False)
    began = time.perf_counter()
    model.fit(X.fillna(gaps), y)
    return time.perf_counter() - began, model.predict_proba(X_test.fillna(gaps))


def autogluon(X: pd.DataFrame, y: Any, X_test: pd.DataFrame, folder: Path) -> tuple[float, Any]:
    """Fit the default preset for log loss, without the network that needs fastai."""
    import torch  # noqa: F401  # No time should include loading a library.
    from autogluon.tabular import TabularPredictor

    options = {"eval_metric": "log_loss", "path": str(folder / "models"), "verbosity": 0}
    model = TabularPredictor("the label", **options)
    began = time.perf_counter()
    model.fit(X.assign(**{"the label": y}), presets="medium", excluded_model_types=["FASTAI"])
    return time.perf_counter() - began, model.predict_proba(X_test).sort_index(axis=1)


def main(peer: str, folder: Path) -> None:
    X, X_test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    fit = {"CatBoost": catboost, "AutoGluon": autogluon}[peer]
    seconds, probabilities = fit(X, np.load(folder / "y.npy"), X_test, folder)
    np.savez(folder / "result.npz", seconds=seconds, probabilities=probabilities)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
