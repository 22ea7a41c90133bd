import numpy as np
import pandas as pd
import pytest

TOPICS = {
    "billing": "invoice refund charge payment",
    "login": "password account locked reset",
    "=1+1": "sum formula cell sheet",
}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tickets():
    """Documents whose words tell their tags, with an id, a category and a number of no use."""
    rng, filler = np.random.default_rng(0), ["please", "help", "with", "my", "the", "today"]
    rows = []
    for number in range(200):
        tags = [tag for tag in TOPICS if rng.random() < 0.3]
        words = [
            *rng.choice(filler, 5),
            *(w for t in tags for w in rng.choice(TOPICS[t].split(), 2)),
        ]
        body = " ".join(rng.permutation(words))
        rows.append(
            (f"{number:04}", body, rng.choice(["web", "mail"]), rng.random(), ";".join(tags))
        )
    return pd.DataFrame(rows, columns=["id", "body", "channel", "age", "tags"])
