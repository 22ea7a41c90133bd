"""`skewfit serve` as a process on loopback, and the commands of its manual."""

import json
import re
import select
import shlex
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import skewfit
from skewfit.atomic import copy_whole
from tests.cli.claims import claims
from tests.serving.orders import orders
from tests.serving.test_app import FIXTURES, ROW, samples

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/serving.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def chance(client, row=ROW):
    response = client.post("/predict", json={"rows": [row]})
    assert response.status_code == 200, response.text
    return response.json()["rows"][0]["probabilities"]["late"]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("n_workers", [1, 2])
def test_a_replaced_file_is_served_and_a_damaged_one_is_not(saved, server, tmp_path, n_workers):
    path, other = saved(), saved(models=["extra trees"])
    old, new = (skewfit.load_model(own).predict_proba(ROW)[0, 0] for own in (path, other))
    client, seen = server(path, "--workers", str(n_workers)), []

    def reloads(outcome):
        return samples(client).get(("skewfit_reloads_total", outcome), 0)

    def keep_asking():
        while reloads("refused") < 2 * n_workers:
            seen.append(chance(client))

    until(lambda: (tmp_path / "server.log").read_text().count("startup complete") == n_workers)
    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        until(lambda: seen)
        copy_whole(other, path)
        until(lambda: reloads("loaded") == n_workers)
        (cut := path.with_name("cut")).write_bytes(other.read_bytes()[:-500])
        cut.replace(path)
        until(lambda: reloads("refused") == n_workers)
        assert client.get("/health").json() == {"status": "ok", "is_current": False}
        path.unlink()
    assert [asker.result() for asker in askers] == [None, None]
    assert sorted(set(np.round(seen, 9))) == sorted(np.round([old, new], 9))
    assert chance(client) == pytest.approx(new)
    assert samples(client)["skewfit_requests_total", "/predict", "200"] == len(seen) + 1


def test_clients_that_lack_a_new_models_column_keep_their_answers(saved, server):
    path, wider = saved(), saved(orders(400).assign(fee=np.random.default_rng(0).random(400)))
    client = server(path)
    before = chance(client)
    copy_whole(wider, path)
    until(lambda: "fee" in client.get("/model").text)
    assert chance(client) == before
    assert "'fee'" in client.post("/predict", json={"rows": [ROW]}).json()["warnings"][-1]
    row = ROW | {"fee": 0.5}
    assert chance(client, row) == pytest.approx(skewfit.load_model(wider).predict_proba(row)[0, 0])


def test_it_listens_on_loopback_logs_no_cells_and_loads_no_training_code(
    saved, server, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    client = server(saved(models=["linear", "svm", "boosted trees"]))
    for change in ({"city": "Confidential"}, {"price": "Confidential"}, {"placed": "Confidential"}):
        client.post("/predict?q=Confidential", json={"rows": [ROW | change], "reasons": True})
    client.get("/docs")
    listening = psutil.Process(client.process.pid).net_connections()
    assert {own.laddr.ip for own in listening} == {"127.0.0.1"}
    log = (tmp_path / "server.log").read_text()
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "Confidential" not in log
    assert "fastapi" in imported
    assert not imported & {"torch", "dvc", "prefect", "numba", "hyperopt"}


def test_a_body_that_is_announced_as_too_large_is_refused_before_it_is_sent(saved, server):
    url = server(saved()).base_url
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000000\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_large_bodies_are_held_only_up_to_a_cap_and_small_ones_still_get_through(saved, server):
    client = server(saved())
    url, head = (
        client.base_url,
        b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 5000000\r\n\r\n",
    )
    connections = [socket.create_connection((url.host, url.port), timeout=30) for _ in range(11)]
    for connection in connections:
        connection.sendall(head + b" " * 4_999_999)
    large = json.dumps({"rows": [ROW] * 400})
    refused, *_ = select.select(connections, [], [], 60)[0]
    assert refused.recv(12) == b"HTTP/1.1 503"
    assert 0 < chance(client) < 1
    for connection in connections:
        connection.close()
    until(lambda: client.post("/predict", content=large).status_code == 200)


def test_the_environments_token_is_required_by_every_worker(saved, server, monkeypatch):
    monkeypatch.setenv("SKEWFIT_TOKEN", "secret")
    client = server(saved(), "--workers", "2")
    assert client.get("/model").status_code == 401
    assert client.get("/model", headers={"Authorization": "Bearer secret"}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_another_address_is_refused_without_a_token(cli, host, monkeypatch):
    monkeypatch.setenv("SKEWFIT_TOKEN", " ")
    # The file does not exist, so nothing could listen even if the guard failed.
    assert "SKEWFIT_TOKEN" in cli("serve", "none.skewfit", "--host", host, expect=2).err
    assert "not exist" in cli("serve", "none.skewfit", "--host", host, "--no-token", expect=2).err


def test_a_busy_port_and_an_image_model_are_refused(cli, saved):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "in use" in cli("serve", saved(), "--port", busy.getsockname()[1], expect=2).err
    assert "skewfit predict" in cli("serve", FIXTURES / "v3/fit-images.skewfit", expect=2).err


def test_the_page_sends_its_example_from_a_browser(saved, server, browser):
    browser.get(str(server(saved()).base_url))
    browser.find_element("id", "send").click()
    until(lambda: browser.find_element("id", "answer").text)
    status, _, body = browser.find_element("id", "answer").text.partition("\n")
    assert status == "200"
    assert json.loads(body)["rows"][0]["probabilities"].keys() == {"late", "ok"}


@pytest.fixture
def manual(cli, tmp_path, monkeypatch):
    """The manual's model, and its probabilities for the manual's row."""
    monkeypatch.chdir(tmp_path)
    claims(400).to_csv("claims.csv", index=False)
    cli("fit", "claims.csv")
    row = {"amount": 2.5, "age": None, "city": "Oslo"}
    return skewfit.load_model("claims.skewfit").predict_proba(row)[0]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_manuals_request_is_answered(manual, server):
    serve, curl = blocks("sh")[0].replace("\\\n", "").splitlines()
    port = server(*shlex.split(serve)[2:]).base_url.port
    printed = subprocess.check_output(shlex.split(curl.replace(":8000", f":{port}")))
    (answer,), (shown,) = (json.loads(text)["rows"] for text in (printed, blocks("json")[0]))
    assert answer.keys() == shown.keys()
    np.testing.assert_allclose(list(answer["probabilities"].values()), manual)


def test_the_manuals_export_runs_in_onnxruntime_and_in_node(manual, cli):
    pytest.importorskip("onnxruntime")
    cli(*shlex.split(blocks("sh")[-1])[1:])
    exec(blocks("python")[0], names := {})
    np.testing.assert_allclose(names["probabilities"], [manual], atol=1e-5)

    if not (modules := ROOT / ".venv/node/node_modules").is_dir():
        pytest.skip("needs onnxruntime for Node.js: run `make node`")
    Path("node_modules").symlink_to(modules)
    Path("predict.mjs").write_text(blocks("js")[0])
    label, *chances = subprocess.check_output(["node", "predict.mjs"], text=True).split()
    assert label == names["prediction"][0]
    np.testing.assert_allclose([*map(float, chances)], manual, atol=1e-5)
