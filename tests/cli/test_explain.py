"""`skewfit explain` on a file, and `skewfit predict --top-k`."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from skewfit import ContextSVC, MicroAUCClassifier, load, save_model
from tests.cli.conftest import TOPICS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]


@pytest.fixture
def _tagger(tickets):
    tickets.to_csv("tickets.csv", index=False)
    train = load("tickets.csv")
    model = MicroAUCClassifier(weight_decay=0.01, cv=None).fit(train.X, train.y)
    save_model(model, "m", like=train)
    tickets[:30].drop(columns="tags").to_csv("new.csv", index=False)


def table_of(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype={"id": str}, keep_default_na=False)


@pytest.mark.usefixtures("_tagger")
def test_reasons_are_printed_written_and_given_as_json(cli, tickets):
    row = tickets.index[tickets["tags"] == "login"][0]
    name = tickets.loc[row, "id"]
    said = cli("explain", "m", "new.csv", "--row", name).out
    title, first = said.split("\n\n")[1].splitlines()[:2]
    assert title.startswith(f"Row {row + 1} ({name}): 'login' has a probability of")
    assert first.split()[1] in TOPICS["login"].split()
    assert first.endswith("+" * 20)

    found = json.loads(cli("explain", "m", "new.csv", "-o", "why.csv", "--json").out)
    assert (found["rows"], found["overall"][0]["column"]) == (30, "body")
    written = pd.read_csv("why.csv", dtype={"id": str})
    assert written["id"].unique().tolist() == tickets["id"][:30].tolist()
    assert set(written["label"]) == {"'=1+1", "billing", "login"}
    np.testing.assert_allclose(written["effect"], [r["effect"] for r in found["by_row"]], atol=1e-9)
    assert "no row with the id" in cli("explain", "m", "new.csv", "--row", "31", expect=2).err


@pytest.mark.usefixtures("_tagger")
def test_top_k_gives_the_likeliest_labels_in_order(cli):
    chances = table_of(cli("predict", "m", "new.csv")).iloc[:, 2:]
    top = table_of(cli("predict", "m", "new.csv", "--top-k", 2))
    assert list(top)[2:] == ["top_1", "top_1_probability", "top_2", "top_2_probability"]
    assert top["top_1"].tolist() == chances.idxmax(axis=1).tolist()
    np.testing.assert_array_equal(top.iloc[:, [5, 3]], np.sort(chances)[:, -2:])
    assert list(table_of(cli("predict", "m", "new.csv", "--top-k", 9)))[-2] == "top_3"


def test_top_k_ranks_by_margin_where_a_model_has_no_probabilities(cli):
    frame = pd.DataFrame({"size": [0.1, 0.2, 1.1, 1.2, 2.1, 2.2], "label": list("aabbcc")})
    frame.to_csv("sizes.csv", index=False)
    train = load("sizes.csv")
    save_model(ContextSVC(n_trials=0, C=10).fit(train.X, train.y), "m", like=train)
    top = table_of(cli("predict", "m", "sizes.csv", "--top-k", 2))
    assert list(top) == ["prediction", "top_1", "top_2"]
    assert top["top_1"].tolist() == list("aabbcc")
    assert (top["top_1"] != top["top_2"]).all()
