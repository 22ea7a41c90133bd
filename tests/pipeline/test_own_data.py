import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import sparse
from sklearn.model_selection import KFold

from skewfit import InputError, load_model
from skewfit.catalogue.sources import obtain
from stages.data import own_parts
from stages.multilabel.data import prepare
from stages.own.files import copy
from stages.prepared import read_fold

ROOT = Path(__file__).parents[2]


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parts(task, **entry):
        params = yaml.safe_load((ROOT / "params.yaml").read_text()) | {"own_data": {"mine": entry}}
        Path("params.yaml").write_text(yaml.safe_dump(params))
        shutil.rmtree("data", ignore_errors=True)
        copy("mine")
        if task != "multilabel":
            return own_parts("mine", task)
        prepare("mine")
        return [read_fold("mine", fold) for fold in range(3)]

    return parts


@pytest.mark.slow
def test_editing_a_users_file_makes_its_stages_stale(small):
    file = small / "data/wine.csv"
    assert (
        hashlib.sha256(file.read_bytes()).hexdigest() in (small / "reports/index.html").read_text()
    )
    file.write_text(file.read_text().replace("14.23", "strong"))
    assert small.stale("--with-deps", "index") == {"own_data@wine"}
    done = small.run("dvc", "repro", "index", expect=255)
    assert "wine.csv, line 2: the column 'alcohol' is 'strong'" in done.stderr


@pytest.mark.slow
def test_own_data_gets_the_model_and_scores_of_skewfit_fit(small, cli, tmp_path):
    assert small.repro("comparison_report") == {
        "own_fit@wine",
        "comparison_own@wine",
        "comparison_report",
    }
    file, saved = small / "data/wine.csv", tmp_path / "wine.skewfit"
    printed = json.loads(cli("fit", file, "-o", saved, "--json").out)
    scores = pd.read_csv(small / "reports/comparison/own.csv").set_index("metric")["estimate"]
    assert scores.to_dict() == pytest.approx(
        {m: printed[m] for m in ("accuracy", "macro_f1", "brier")}, abs=1e-4
    )
    ours, theirs = map(load_model, (small / "data/processed/default/wine/model.skewfit", saved))
    rows = pd.read_csv(file)
    np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-6)
    validation = json.loads((small / "reports/metrics/comparison-validation.json").read_text())
    assert validation == {"wine": {"accuracy": pytest.approx(theirs.validation_score_, abs=1e-5)}}

    file.write_text("")
    small.run("dvc", "repro", "comparison_report", expect=255)
    assert load_model(small / "data/processed/default/wine/model.skewfit").classes_.size == 3


def test_an_arff_file_brings_its_xml(parts):
    Path("x.arff").write_text(
        "@relation r\n@attribute a {0,1}\n@attribute x real\n@attribute b {0,1}\n@data\n"
        + "1,5,0\n" * 3
    )
    Path("x.xml").write_text('<labels><label name="a"/><label name="b"/></labels>')
    assert parts("multilabel", path="x.arff")[0].train.label_names == ["a", "b"]


def tickets():
    """Each pair of rows has a word of its own, and every fifth row has no size."""
    rows = np.arange(60)
    words = [f"zq{chr(97 + row // 2 % 26)}{chr(97 + row // 52)}" for row in rows]
    return pd.DataFrame(
        {
            "size": np.where(rows % 5, rows**2 + 0.5, np.nan),
            "note": [f"the printer says {word} again" for word in words],
            "tag_a": rows % 2,
            "tag_b": (rows % 3 == 0).astype(int),
        }
    )


def column(data, name):
    return sparse.csr_array(data.X).toarray()[:, list(data.feature_names).index(name)]


@pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")
@pytest.mark.parametrize("layout", ["one file", "two files", "Parquet parts"])
def test_each_fold_learns_its_means_and_words_from_its_own_training_rows(parts, layout):
    table, entry = tickets(), {"path": "mine", "labels": "tag_*", "text": "note"}
    Path("mine").mkdir()
    if layout == "one file":
        table.to_csv("mine/all.csv", index=False)
        entry["path"] = "mine/all.csv"
    elif layout == "two files":
        table[:40].to_csv("mine/old.csv", index=False)
        table[40:].iloc[:, [1, 0, 2, 3]].to_csv("mine/new.csv", index=False)
        entry |= {"train": "old.csv", "test": "new.csv"}
    else:
        table[:40].to_parquet("mine/part-0.parquet", index=False)
        table[40:].to_parquet("mine/part-1.parquet", index=False)
    splits = KFold(3, shuffle=True, random_state=0).split(table)
    for (train, test), (seen, unseen) in zip(parts("multilabel", **entry), splits, strict=True):
        filled = table["size"].fillna(table["size"][seen].mean())
        np.testing.assert_allclose(column(test, "size"), filled[unseen])
        np.testing.assert_array_equal(test.y, table[["tag_a", "tag_b"]].iloc[unseen])
        words, names = table["note"].str.split().str[3], " ".join(train.feature_names)
        assert all(word in names for word in words[seen][words[seen].duplicated()])
        assert not any(word in names for word in set(words[unseen]) - set(words[seen]))


def test_an_entry_takes_the_options_of_load(parts):
    rows = (f"{row},{'é' if row % 2 else 'ł'}\n" for row in range(20))
    Path("x.csv").write_text("".join(rows), encoding="cp1250")
    found = parts("multiclass", path="x.csv", labels=-1, header=False, encoding="cp1250")
    assert list(found["train"].label_names) == ["é", "ł"]
    assert len(found["train"].y) + len(found["test"].y) == 20


def test_a_study_sets_apart_the_columns_of_groups_and_weights_and_takes_a_test_file(parts):
    table = tickets().assign(team=np.arange(60) // 3, worth=2).drop(columns=["note", "tag_b"])
    table.to_csv("all.csv", index=False)
    table[:9].to_csv("few.csv", index=False)
    found = parts("multiclass", path="all.csv", labels="tag_a", group="team", weight="worth")
    assert list(found["train"].feature_names) == ["size"]
    teams = [set(found[role].metadata["group"].values) for role in ("train", "test")]
    assert teams[0].isdisjoint(teams[1])
    assert len(parts("multiclass", path="all.csv", labels="tag_a", test="few.csv")["test"].y) == 9


def test_aspects_come_as_two_files_or_are_split_by_sentence(parts):
    obtain("reviews", Path("mine"))
    given = parts("aspects", path="mine", train="reviews-train.xml", test="reviews-test.xml")
    split = parts("aspects", path="mine/reviews-train.xml")
    assert len(split["train"].y) + len(split["test"].y) == len(given["train"].y)
    assert len(split["test"].y) == pytest.approx(len(given["train"].y) / 4, rel=0.15)
    assert set(split["train"].X["text"]).isdisjoint(split["test"].X["text"])
    with pytest.raises(InputError, match="holds data for the task aspects"):
        parts("multiclass", path="mine/reviews-train.xml")


@pytest.mark.slow
def test_images_come_with_their_splits_or_are_split(parts):
    obtain("digit-pictures", Path("mine"))
    for entry in ({"train": "train", "test": "test"}, {}):
        found = parts("images", path="mine", **entry)
        assert [len(found[role].y) for role in ("train", "test")] == [450, 150]
        assert Path(found["test"].X[0]).is_file()
