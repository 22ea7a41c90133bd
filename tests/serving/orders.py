"""Simulated orders with every kind of column, and new ones with gaps and unseen categories."""

import numpy as np
import pandas as pd

WORDS = ["please", "ring", "the", "bell", "at", "noon", "urgent"]


def orders(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    seconds = rng.integers(1.70e9, 1.76e9, n_rows)
    frame = pd.DataFrame(
        {
            "weight": rng.normal(size=n_rows),
            "price": rng.lognormal(3, 2, n_rows),
            "items": rng.integers(1, 6, n_rows).astype(float),
            "paid": rng.choice(["yes", "no"], n_rows),
            "city": rng.choice(["Oslo", "Rome", "São Paulo"], n_rows),
            "shop": [f"s{number}" for number in rng.integers(0, 60, n_rows)],
            "placed": pd.to_datetime(seconds, unit="s"),
        }
    )
    frame.loc[rng.random(n_rows) < 0.1, "weight"] = np.nan
    return frame


def risk(frame):
    noise = np.random.default_rng(1).logistic(size=len(frame))
    is_odd = frame["shop"].str[1:].astype(int) % 3 == 0
    crossed = (frame["city"] == "Oslo") ^ (frame["paid"] == "yes")
    is_weekend = frame["placed"].dt.day_of_week > 4
    terms = frame["weight"].fillna(1) * frame["items"] / 2 + np.log(frame["price"]) / 2
    return (terms + 2 * is_odd + 2 * crossed + is_weekend + noise / 2).to_numpy()


def targets(frame, task):
    scores = risk(frame)
    if task == "binary":
        return np.where(scores > np.quantile(scores, 0.8), "late", "ok")
    if task == "multiclass":
        return np.digitize(scores, np.quantile(scores, [0.5, 0.9]))
    return pd.DataFrame({"late": scores > 5, "early": scores < 1.5, "big": frame["items"] > 4}) * 1


def new_orders(n_rows=700):
    frame = orders(n_rows, seed=5).replace({"Rome": "Kyiv", "s7": "s700"})
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
