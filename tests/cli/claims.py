"""Simulated claims, and ways to run the commands on them."""

import json
import warnings

import numpy as np
import pandas as pd

from skewfit.errors import DataWarning

LINEAR = ("--model", "linear", "--set", "weight_decay=0.001")
SVM = ("--model", "svm", "--set", "n_trials=0")


def claims(n_rows, seed=0, offset=3.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["amount", "age"])
    is_fraud = 2 * frame["amount"] + rng.logistic(size=n_rows) > offset
    city = rng.choice(["Oslo", "Rome", "Lima"], n_rows)
    return frame.assign(city=city, label=np.where(is_fraud, "fraud", "honest"))


def fit(cli, frame, *words):
    frame.to_csv("x.csv", index=False)
    return json.loads(cli("fit", "x.csv", "--json", *words).out)


def warnings_of(cli, *words):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        cli(*words)
    return "\n".join(str(warning.message) for warning in caught)
