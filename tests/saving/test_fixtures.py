"""Every release must open these files, and predict from them what the one that wrote them did."""

import io
import json
import re
import zipfile
from collections import ChainMap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from torch import nn

import skewfit
from skewfit.models.format.kinds import KINDS, VERSION, Record, stored_form
from skewfit.models.networks.encoders import load_encoder
from skewfit.models.tabular import scorers
from tests.saving.make_fixtures import outputs

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = sorted(FIXTURES.glob("v*/*.skewfit"))
FROM_COMMANDS = sorted(FIXTURES.glob("v*/fit-*.skewfit"))


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def tolerance(path):
    """Two toy encoders have almost constant outputs, whose scaling magnifies torch's rounding."""
    is_touchy = name_of(path) in ("v1-aspects-frozen", "v1-fine-tuned")
    return 1e-3 if is_touchy and not torch.__version__.startswith("2.13.") else 1e-4


@pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")
@pytest.mark.parametrize("path", sorted({*MODELS} - {*FROM_COMMANDS}), ids=name_of)
def test_a_stored_model_still_predicts_the_same(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    load_encoder.cache_clear()  # Each version has an encoder of its own, under the same name.
    if "parser" in path.stem:
        pytest.importorskip("en_core_web_sm", reason="needs spaCy's model: run `make parser`")
    listings = (json.loads(listing.read_text()) for listing in Path().glob("expected*.json"))
    file, stored = ChainMap(*listings)[path.stem].values()
    found = outputs(skewfit.load_model(path, module=nn.PReLU(3)), file)
    assert found.keys() >= stored.keys()
    for method, expected in stored.items():
        first_rows = found[method][: len(expected)]
        if method == "predict":
            assert first_rows == expected
        else:
            np.testing.assert_allclose(first_rows, expected, rtol=tolerance(path), atol=1e-5)


@pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")
@pytest.mark.parametrize("path", FROM_COMMANDS, ids=name_of)
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_model_of_the_command_line_still_decides_the_same(
    path, is_saved_again, cli, monkeypatch, tmp_path
):
    monkeypatch.chdir(path.parent)
    load_encoder.cache_clear()
    file, scores, predictions = json.loads(Path("commands.json").read_text())[path.stem].values()
    if is_saved_again:
        skewfit.save_model(skewfit.load_model(path), path := tmp_path / "again")
    found, expected = (
        pd.read_csv(io.StringIO(text)) for text in (cli("predict", path, file).out, predictions)
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-5)
    found = json.loads(cli("evaluate", path, file, "--json").out)
    assert found.keys() == scores.keys() | {"drift"}
    for key in ("positive_class", "confusion"):
        assert found.get(key) == scores.get(key)
    assert found["drifted"] == []  # These are the training rows.
    assert found.get("decision") == scores.get("decision")
    for figures in (found, scores):  # Version 2 took it from the scored rows, and not the model.
        figures["baseline"].pop("brier", None)
    for key in scores.keys() & {"threshold", "precision", "recall", "accuracy", "baseline"}:
        assert found[key] == pytest.approx(scores[key], rel=1e-4)


def test_an_upgraded_svm_is_a_whole_estimator(tmp_path):
    old, X = (
        skewfit.load_model(FIXTURES / "v1/svm-binary.skewfit"),
        np.load(FIXTURES / "v1/rows.npy"),
    )
    assert old.seen_ is None
    assert vars(old).keys() | {"seen_"} == vars(clone(old).fit(X, X[:, 0] > 0)).keys()
    skewfit.save_model(old, tmp_path / "again")
    again = skewfit.load_model(tmp_path / "again")
    np.testing.assert_array_equal(again.predict_proba(X), old.predict_proba(X))
    with pytest.raises(ValueError, match="NaN"):  # It has learnt nothing to fill a gap with.
        again.predict(X * np.nan)


def test_the_current_version_has_a_fixture_for_every_part_of_a_model():
    stored = set()
    for path in (FIXTURES / f"v{VERSION}").glob("*.skewfit"):
        with zipfile.ZipFile(path) as archive:
            stored.update(re.findall(r'"@kind": "(.+?)"', archive.read("model.json").decode()))
    assert KINDS.keys() - stored == {
        "aspects.extracted"
    }  # Only the pipeline's cache of features has it.


def test_a_class_can_move_and_be_renamed_by_changing_only_the_table(monkeypatch):
    @dataclass
    class Platt:
        a: float
        intercept: float

    monkeypatch.setattr(scorers, "Platt", Platt, raising=False)
    moved = Record("models.tabular.scorers:Platt", "slope intercept", renamed={"slope": "a"})
    expected = skewfit.load_model(FIXTURES / "v1/linear.skewfit").sigmoid_
    monkeypatch.setitem(KINDS, "microauc.sigmoid", moved)
    found = skewfit.load_model(FIXTURES / "v1/linear.skewfit").sigmoid_
    assert found == Platt(expected.slope, expected.intercept)
    assert stored_form(found) == ("microauc.sigmoid", vars(expected))
