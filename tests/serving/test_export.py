"""onnxruntime alone, given raw columns, must predict as the model does in Python."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import skewfit
from skewfit import AutoClassifier, ContextSVC, MicroAUCClassifier
from tests.serving.orders import new_orders, orders, targets

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

FIXTURES = Path(__file__).parents[1] / "saving/fixtures"
TASKS = ["binary", "multiclass", "multilabel"]
QUICK = {"weight_decay": 0.01, "random_state": 0}
FIXED = {"n_trials": 0, "random_state": 0}


@pytest.fixture
def export(cli, tmp_path):
    def run(model, **like):
        skewfit.save_model(model, tmp_path / "m.skewfit", **like)
        cli("export", tmp_path / "m.skewfit", "-o", tmp_path / "m.onnx")
        return onnxruntime.InferenceSession(tmp_path / "m.onnx")

    return run


def feeds(frame):
    def typed(cells):
        if cells.dtype.kind == "M":
            start = pd.Timestamp(0, tz=cells.dt.tz and "UTC")
            return (cells - start).dt.total_seconds().to_numpy()
        if cells.dtype.kind in "if":
            return cells.to_numpy(float)
        return cells.fillna("").to_numpy(object)

    return {str(name): typed(cells) for name, cells in frame.items()}


def assert_same(session, model, frame):
    probabilities, predicted = session.run(["probabilities", "prediction"], feeds(frame))
    np.testing.assert_allclose(probabilities, model.predict_proba(frame), atol=1e-5)
    np.testing.assert_array_equal(predicted, model.predict(frame))


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        *product(["linear", "kernel", "mlp", "extra trees"], TASKS),
        *product(["svm", "boosted trees", "interaction trees"], TASKS[:2]),
    ],
)
def test_each_kind_of_member_is_exported_with_its_encoding(export, kind, task):
    frame = orders(400)
    model = AutoClassifier(models=[kind], n_jobs=1).fit(frame, targets(frame, task))
    assert_same(export(model), model, new_orders())


@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        ("binary", {}),
        ("binary", {"min_recall": 0.8, "base_rate": 0.02}),
        ("binary", {"monotone": {"price": 1}, "positive": "late"}),
        ("multiclass", {"min_precision": 0.75}),
        ("multilabel", {}),
    ],
)
def test_a_whole_blend_keeps_its_calibration_and_its_rule(export, task, arguments):
    frame, new = orders(600), new_orders()
    model = AutoClassifier(n_jobs=1, **arguments).fit(frame, targets(frame, task))
    assert_same(session := export(model), model, new)
    if "min_precision" in arguments:
        (is_sure,) = session.run(["is_sure"], feeds(new))
        assert 0 < is_sure.mean() < 1
        np.testing.assert_array_equal(is_sure, model.is_sure(new))


@pytest.mark.parametrize("kind", ["linear", "kernel", "mlp", "svm", "interaction trees"])
def test_a_category_of_many_values_is_exported(export, kind):
    def with_buyers(frame, seed):
        numbers = np.random.default_rng(seed).zipf(1.1, len(frame)) % 3000
        return frame.assign(buyer=[f"b{number}" for number in numbers])

    frame = with_buyers(orders(900), seed=0)
    model = AutoClassifier(models=[kind], categorical="buyer", n_jobs=1)
    model.fit(frame, targets(frame, "binary"))
    assert sparse.issparse(model.table_encoder_.transform(frame))
    assert_same(export(model), model, with_buyers(new_orders(), seed=1))


@pytest.mark.parametrize("task", TASKS[:2])
@pytest.mark.parametrize(
    "model",
    [
        MicroAUCClassifier(**QUICK),
        MicroAUCClassifier(model="kernel", **QUICK),
        MicroAUCClassifier(model="mlp", n_hidden=8, **QUICK),
        ContextSVC(probability=True, random_state=0),
        ContextSVC(probability=True, n_subproblems=6, **FIXED),
        *(ContextSVC(probability=True, kernel=k, **FIXED) for k in ("linear", "poly", "laplace")),
    ],
    ids=repr,
)
def test_a_single_estimator_is_exported_with_or_without_a_schema(export, model, task, tmp_path):
    frame = orders(250)
    data = skewfit.load(frame.assign(label=targets(frame, task)))
    session = export(model.fit(data.X, data.y), like=data)
    assert_same(session, skewfit.load_model(tmp_path / "m.skewfit"), new_orders())
    numbers = pd.DataFrame(data.X[:, :3])
    assert_same(export(model.fit(data.X[:, :3], data.y)), model, numbers)


def test_an_svm_without_probabilities_gives_margins(export):
    frame = orders(200).select_dtypes("number")
    model = ContextSVC(**FIXED).fit(frame, targets(orders(200), "binary"))
    margins, predicted = export(model).run(["margins", "prediction"], feeds(frame))
    np.testing.assert_allclose(margins[:, 1], model.decision_function(frame), atol=1e-9)
    np.testing.assert_array_equal(predicted, model.predict(frame))


@pytest.mark.parametrize("zone", [None, "Europe/Oslo", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_a_dates_parts_are_those_of_the_calendar_and_of_the_training_clocks(export, zone):
    def moments(low, high, n_rows):
        seconds = np.random.default_rng(0).integers(low, high, n_rows)
        times = pd.Series(pd.to_datetime(seconds, unit="s", utc=True))
        return pd.DataFrame({"at": times.dt.tz_convert(zone)})

    frame = moments(1.6e9, 1.7e9, 400)
    y = (frame["at"].dt.hour > 11) ^ (frame["at"].dt.day > 20)
    model = AutoClassifier(models=[MicroAUCClassifier(**QUICK)]).fit(frame, y)
    earliest = 1e9 if zone else -2.5e9
    assert_same(export(model), model, moments(earliest, 2e9 if zone else 4.5e9, 20_000))


def test_other_spellings_and_awkward_names_are_taken(export):
    rng = np.random.default_rng(0)
    columns = {"t1": ["Oslo", "Rome"], "zip": ["02134", "10001"], "prediction": ["yes", "no"]}
    frame = pd.DataFrame({name: rng.choice(values, 200) for name, values in columns.items()})
    y = (frame == frame.iloc[0]).sum(axis=1) + rng.normal(size=200) > 2
    model = AutoClassifier(models=["linear"], categorical="zip").fit(frame, y)
    new = pd.DataFrame(
        {"t1": ["OSLO", "rome"], "zip": ["2134", "10001.0"], "prediction": ["True", "N"]}
    )
    given = feeds(new.rename(columns={"prediction": "prediction_"}))
    probabilities, predicted = export(model).run(None, given)
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-9)
    assert predicted.dtype == bool


@pytest.mark.parametrize("n_rows", [0, 1, 500, 501])
def test_any_number_of_rows_is_taken(n_rows, tmp_path, cli):
    cli("export", FIXTURES / "v3/svm-default.skewfit", "-o", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    outputs = session.run(None, {given.name: np.ones(n_rows) for given in session.get_inputs()})
    assert [len(output) for output in outputs] == [n_rows, n_rows]


@pytest.mark.parametrize(
    "name",
    ["v1/svm-sparse", "v1/sparse-kernel", "v2/blend-table", "v2/fit-arff", "v2/svm-constant"],
)
def test_a_model_of_an_earlier_release_is_exported_in_standard_operators(name, cli, tmp_path):
    printed = cli("export", FIXTURES / f"{name}.skewfit", "-o", tmp_path / "m.onnx").out
    onnx.checker.check_model(built := onnx.load(tmp_path / "m.onnx"), full_check=True)
    assert {opset.domain for opset in built.opset_import} == {"", "ai.onnx.ml"}
    assert "made-up rows" in printed


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("blend-text", "free text"),
        ("aspects", "free text, in 'text'"),
        ("fit-images", "pretrained network backbone"),
        ("torch-layers", "torch module"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(name, cause, cli, tmp_path):
    error = cli("export", FIXTURES / f"v3/{name}.skewfit", "-o", tmp_path / "m.onnx", expect=2).err
    assert cause in error
    assert "serve" in error
    assert not list(tmp_path.iterdir())


def test_an_export_that_differs_from_its_model_is_not_written(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("skewfit.serving.export.members.sigmoid", lambda logits: logits.op("Tanh"))
    (output := tmp_path / "m.onnx").write_text("earlier")
    error = cli("export", FIXTURES / "v3/fit-cost.skewfit", "-o", output, expect=2).err
    assert "Nothing was written" in error
    assert output.read_text() == "earlier"


def test_the_model_is_never_overwritten(cli, tmp_path):
    shutil.copy(FIXTURES / "v3/linear.skewfit", model := tmp_path / "m.skewfit")
    assert "also an input" in cli("export", model, "-o", model, expect=2).err
    assert ".onnx" in cli("export", model, "-o", tmp_path / "other.skewfit", expect=2).err
