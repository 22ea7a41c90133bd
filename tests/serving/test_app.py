"""The HTTP application, called in this process."""

import io
import json
from itertools import product
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

import skewfit
from skewfit.serving.app import create_app
from tests.serving.orders import WORDS, new_orders, orders

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

FIXTURES = Path(__file__).parents[1] / "saving/fixtures"


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


ROW = records(orders(1))[0]


@pytest.fixture(scope="module")
def path(saved):
    return saved(models=["linear", "boosted trees"], min_recall=0.7)


@pytest.fixture
def client(path):
    return TestClient(create_app(path))


def predict(client, rows, status=200, **more):
    response = client.post("/predict", content=json.dumps({"rows": rows, **more}))
    assert response.status_code == status, response.text
    document = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    schema = document["responses"][str(status)]["content"]["application/json"]["schema"]
    jsonschema.validate(response.json(), schema)
    return response.json()


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def with_notes(frame):
    rng = np.random.default_rng(0)
    return frame.assign(note=[" ".join(rng.choice(WORDS, 6)) for _ in range(len(frame))])


@pytest.mark.parametrize(
    ("task", "arguments"),
    [("binary", {"text": "note"}), ("multiclass", {"min_precision": 0.7}), ("multilabel", {})],
)
def test_rows_get_what_the_command_gives_together_and_alone(saved, cli, tmp_path, task, arguments):
    path, new = saved(with_notes(orders(400)), task, **arguments), with_notes(new_orders(250))
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = pd.read_csv(io.StringIO(cli("predict", path, tmp_path / "new.csv").out))
    client, rows = TestClient(create_app(path)), records(new)
    together = predict(client, rows)["rows"]
    alone = [predict(client, [row])["rows"][0] for row in rows[:20]]
    for answers in (together, alone):
        found, own = (
            pd.DataFrame([row["probabilities"] for row in answers]),
            expected[: len(answers)],
        )
        np.testing.assert_allclose(found, own[found.columns], atol=1e-6)
        decided = [row["prediction"] for row in answers]
        decided = [";".join(p) or None if task == "multilabel" else p for p in decided]
        assert decided == [None if pd.isna(p) else p for p in own["prediction"]]


def test_reasons_are_those_of_explain(client, path):
    new = new_orders(3)
    answers = predict(client, records(new), reasons=True)["rows"]
    expected = skewfit.explain(path, new, "all").by_row
    for number, answer in enumerate(answers, start=1):
        found, own = pd.DataFrame(answer["reasons"]), expected[expected["row"] == number]
        assert found["column"].tolist() == own["column"].tolist()
        np.testing.assert_allclose(found["effect"], own["effect"], atol=1e-6)


@pytest.mark.slow
def test_raw_reviews_get_the_commands_terms_beside_rows_that_name_theirs(cli, tmp_path):
    moods = dict.fromkeys(["great", "lovely"], "good") | dict.fromkeys(["awful", "cold"], "bad")
    cases = product(range(4), ["soup", "tea", "cake"], moods)
    rows = [
        (f"On day {day} the {dish} was {mood}.", dish, moods[mood]) for day, dish, mood in cases
    ]
    terms = pd.DataFrame(rows, columns=["text", "aspect", "label"])
    terms.to_csv(tmp_path / "terms.csv", index=False)
    cli("fit", tmp_path / "terms.csv", "-o", path := tmp_path / "m.skewfit", "--set", "n_trials=0")
    terms = terms[:5]
    terms[["text"]].to_csv(tmp_path / "raw.csv", index=False)
    expected = pd.read_csv(io.StringIO(cli("predict", path, tmp_path / "raw.csv").out)).dropna()
    client, named = TestClient(create_app(path)), records(terms[["text", "aspect"]])
    rows = [*records(terms[["text"]]), *named, {"text": None}]
    answers = predict(client, rows, reasons=True)["rows"]
    found = pd.DataFrame([term for answer in answers[:5] for term in answer["terms"]])
    keys = ["aspect", "start", "end", "prediction"]
    assert len(found)
    assert found[keys].values.tolist() == expected[keys].values.tolist()
    chances = [list(answer["probabilities"].values()) for answer in answers[5:10]]
    np.testing.assert_allclose(chances, skewfit.load_model(path).predict_proba(pd.DataFrame(named)))
    assert answers[5]["reasons"][0]["word"] == "great"
    assert answers[-1] == {"terms": []}
    fault = predict(client, [named[0], {"text": "Fine soup.", "aspect": "wine"}], 422)
    assert (fault["row"], fault["column"]) == (2, "aspect")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["v1/table", "v1/svm-binary", "v2/fit-arff", "v2/blend-text", "v3/adaboost", "v3/aspects"],
)
def test_every_kind_of_model_answers_the_example_that_it_offers(name, monkeypatch):
    client = TestClient(create_app(FIXTURES / f"{name}.skewfit"))
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    schema = body["content"]["application/json"]["schema"]
    jsonschema.validate(example := schema["examples"][0], schema)
    assert len(predict(client, example["rows"])["rows"]) == 1
    assert client.get("/model").json()["classes"]
    assert samples(client)["skewfit_rows_total",] == 1


@pytest.mark.parametrize("n_before", [1, 300])
@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"price": "cheap"}, "price"),
        ({"price": float("inf")}, "price"),
        ({"price": 10**400}, "price"),
        ({"price": [1, 2]}, "price"),
        ({"city": {"name": "Oslo"}}, "city"),
        ({"other": [[1]]}, "other"),
    ],
)
def test_a_bad_row_is_refused_with_its_number_and_column(client, n_before, change, column):
    fault = predict(client, [*[ROW] * n_before, ROW | change, ROW], 422)
    assert (fault["row"], fault["column"]) == (n_before + 1, column)
    assert fault["detail"].startswith(f"Row {n_before + 1}: the column {column!r}")


CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters()),
    st.from_regex(r"[-+0-9][0-9:/.,eTZ% -]{0,24}", fullmatch=True),
    st.datetimes().map(str),
)


@pytest.mark.slow
def test_no_cell_makes_the_server_fail(saved):
    path = saved(with_notes(orders(200)), models=["linear", "svm", "extra trees"], text="note")
    client, usual = TestClient(create_app(path)), ROW | {"note": "ring"}

    @settings(max_examples=200, deadline=None, derandomize=True)
    @given(st.lists(st.dictionaries(st.sampled_from([*usual, "id"]), CELLS), max_size=3))
    def check(changes):
        body = json.dumps(
            {"rows": [usual | change for change in changes], "reasons": len(changes) == 1}
        )
        response = client.post("/predict", content=body)
        assert response.status_code == 200 or {"row", "column"} < response.json().keys()

    check()


def test_a_number_in_another_unit_is_refused_with_its_row(saved):
    frame = orders(100).assign(items=lambda own: own["items"].astype(str) + " kg")
    client = TestClient(create_app(saved(frame)))
    fault = predict(client, [ROW | {"items": None}, ROW | {"items": "3 lb"}], 422)
    assert (fault["row"], fault["column"]) == (2, "items")


def test_a_misspelt_column_is_never_taken_for_a_missing_value(client):
    misspelt = {name.replace("price", "prize"): value for name, value in ROW.items()}
    fault = predict(client, [ROW, misspelt], 422)
    assert (fault["row"], fault["column"]) == (2, "price")


def test_rows_as_people_send_them_get_the_same_answer(client):
    expected = predict(client, [ROW])
    shouted = {f" {name.upper()}": value for name, value in ROW.items()}
    as_text = {name: str(value) for name, value in ROW.items()}
    for row in (shouted, as_text, ROW | {"tags": ["a"], "label": "ok"}):
        assert predict(client, [row]) == expected
    for encoding in ("utf-8-sig", "utf-16"):
        body = json.dumps({"rows": [ROW]}, ensure_ascii=False).encode(encoding)
        assert client.post("/predict", content=body).json() == expected
    assert predict(client, [ROW | {"id": "007"}])["rows"][0]["id"] == "007"
    assert predict(client, []) == {"rows": [], "warnings": []}


def test_warnings_go_to_the_client_alone(client, recwarn):
    (warning,) = predict(client, [ROW | {"city": "Kyiv \ud800"}])["warnings"]
    assert warning.startswith("1 cell(s) in the column 'city' are rare or new")
    assert not recwarn


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "not JSON"),
        (b"\xff{", 422, "not JSON"),
        (b"[{}]", 422, '"rows"'),
        (b'{"rows": {}}', 422, '"rows"'),
        (b'{"rows": [], "reason": true}', 422, '"reasons"'),
        (b'{"rows": [1]}', 422, "Row 1 is not an object"),
        (b"[" * 1_000_000, 422, "limit of 4 levels"),
        (json.dumps({"rows": [{}] * 10_001}), 413, "limit of 10,000"),
        (json.dumps({"rows": [{}] * 101, "reasons": True}), 413, "100 with reasons"),
        (json.dumps({"rows": [{"a": "a " * 2501}], "reasons": True}), 422, "5,000 characters"),
        (b" " * 5_000_001, 413, "5,000,000 bytes"),
        (iter([b" " * 5_000_001]), 413, "5,000,000 bytes"),
    ],
    ids=range(12),
)
def test_a_malformed_or_oversized_body_is_refused(client, body, status, cause):
    response = client.post("/predict", content=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]
    predict(client, [ROW])


def test_a_token_guards_all_but_the_health_check(path):
    client = TestClient(create_app(path, token="sésame"))
    for route in ("/model", "/metrics", "/docs", "/openapi.json"):
        assert client.get(route).status_code == 401
        assert client.get(route, auth=("me", "sesame")).status_code == 401
        assert client.get(route, auth=("me", "sésame")).status_code == 200
    assert client.get("/health").status_code == 200
    client = TestClient(create_app(path, token="secret"))
    for header, status in (
        ("", 401),
        ("Bearer secre", 401),
        ("Basic !", 401),
        ("Bearer secret", 200),
    ):
        headers = {"Authorization": header}
        assert client.post("/predict", json={"rows": [ROW]}, headers=headers).status_code == status


def test_the_model_describes_itself(client, path):
    found, model = client.get("/model").json(), skewfit.load_model(path)
    kinds = {column["name"]: column["kind"] for column in found["columns"]}
    assert list(kinds) == list(ROW)
    assert [kinds[name] for name in ("paid", "city", "placed")] == ["flag", "category", "date"]
    assert (found["classes"], found["positive"]) == (["late", "ok"], "late")
    assert found["goal"] == {"name": "min_recall", "value": 0.7}
    assert found["scores"]["average_precision"] == model.validation_score_
    for row in predict(client, records(new_orders(100)))["rows"]:
        assert (row["probabilities"]["late"] >= found["threshold"]) == (row["prediction"] == "late")


def test_the_page_needs_no_network_and_keeps_names_as_text(saved):
    hostile = "</textarea><script>alert(1)</script>"
    frame = orders(100).rename(columns={"city": hostile}).replace("Oslo", hostile)
    page = TestClient(create_app(saved(frame))).get("/").text
    assert page.count("<script>") == 1
    assert "&lt;script&gt;alert(1)" in page
    assert "//" not in page


def test_the_metrics_count_requests_and_alerts_and_raise_and_clear_drift_alarms(client):
    def send(frame):
        answers = (
            client.post("/predict", json={"rows": records(frame[at : at + 10])}) for at in starts
        )
        return [row["prediction"] for answer in answers for row in answer.json()["rows"]]

    usual, starts = orders(1000, seed=3), range(0, 1000, 10)
    n_late = send(usual).count("late")
    client.post("/predict", content=b"{")
    client.get("/secret-value")
    found = samples(client)
    assert found["skewfit_requests_total", "/predict", "200"] == 100
    assert found["skewfit_requests_total", "/predict", "422"] == 1
    assert found["skewfit_requests_total", "other", "404"] == 1
    assert found["skewfit_request_seconds_count", "/predict"] == 101
    assert found["skewfit_alerts_total",] == n_late
    assert found["skewfit_alert_rate",] == n_late / 1000
    assert found["skewfit_drift_alarms",] == 0
    send(usual.assign(price=usual["price"] * 100))
    assert samples(client)["skewfit_column_drifted", "price"] == 1
    send(usual)
    found = samples(client)
    assert found["skewfit_column_drifted", "price"] == found["skewfit_drift_alarms",] == 0
